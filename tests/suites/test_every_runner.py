"""What every runner promises, against the real tool. Starting a tool is slow, so each run shows several things."""

import pytest

from tests.support.ecosystems import ECOSYSTEMS
from tests.support.suites import open_suite, statuses

pytestmark = pytest.mark.slow
NAMES = [name for name in ECOSYSTEMS if name != "unittest"]
NOT_CODE = "\n)))((("
# A test file that does not compile, where it can stop no other test. Then the files that it needs.
BROKEN = {
    "pytest": {"tests/test_broken.py": NOT_CODE},
    **{name: {"test/broken.test.js": NOT_CODE} for name in ("jest", "vitest", "mocha", "node")},
    "go": {"broken/a_test.go": f"package broken\n{NOT_CODE}"},
    "cargo": {"tests/broken.rs": NOT_CODE},
    "rspec": {"spec/broken_spec.rb": NOT_CODE},
    "minitest": {"test/broken_test.rb": NOT_CODE},
    "phpunit": {"tests/BrokenTest.php": f"<?php{NOT_CODE}"},
    "gradle": {
        "broken/src/test/java/BrokenTest.java": NOT_CODE,
        "broken/build.gradle": "apply plugin: 'java'\n",
        "settings.gradle": "include 'broken'\n",
    },
}
BODY_OF_ADD = {"pytest": 2, "jest": 2, "node": 2, "go": 4}  # The body of `double` is four lines further down.


def in_app(files):
    return {f"my app/{path}": content for path, content in files.items()}


def without_tests(ecosystem):
    source = ecosystem.files[ecosystem.source].partition("#[cfg(test)]")[0]
    return {ecosystem.test_file: None, ecosystem.source: source}


@pytest.mark.parametrize("name", NAMES)
def test_the_first_tests_of_a_project_in_a_subfolder_are_run_selected_and_measured(name, tmp_path):
    ecosystem = ECOSYSTEMS[name]
    tests = in_app({ecosystem.test_file: ecosystem.files[ecosystem.test_file]} | ecosystem.new_test)
    (old_file, new_file), [source] = tests, in_app(ecosystem.fix)
    broken = in_app(BROKEN.get(name, {}))
    checkout = ecosystem.create(tmp_path, without_tests(ecosystem), directory="my app")
    with open_suite(checkout, directory="my app") as suite:
        canary = suite.make_canary([old_file], tests)
        before = suite.run(tests | canary.files | broken)
    with open_suite(checkout, "none", directory="my app") as suite:
        cover = [source] if name in BODY_OF_ADD else []
        after = suite.run(tests | in_app(ecosystem.fix), cases=[before.cases[ecosystem.new_id]], cover=cover)

    assert suite.runner.name == name
    assert suite.runner.collects(new_file) and not suite.runner.collects(source)
    assert statuses(before)[ecosystem.old_id] == "passed"
    failure = before.cases[ecosystem.new_id]
    assert (failure.status, failure.file, "-1" in failure.message) == ("failed", new_file, True)
    assert [(c.status, c.load_error) for c in before.cases.values() if canary.owns(c)] == [("failed", False)]
    assert [case.file for case in before.cases.values() if case.load_error] == list(broken)[:1]
    assert statuses(after) == {ecosystem.new_id: "passed"}
    assert (before.exit_code != 0, after.exit_code) == (True, 0)
    if cover:
        assert after.uncovered[source] & {BODY_OF_ADD[name], BODY_OF_ADD[name] + 4} == {BODY_OF_ADD[name] + 4}


@pytest.mark.parametrize("name", [name for name in NAMES if name not in ("maven", "gradle")])
def test_a_project_with_no_tests_passes(name, tmp_path):
    ecosystem = ECOSYSTEMS[name]
    with open_suite(ecosystem.create(tmp_path, without_tests(ecosystem)), "none") as suite:
        run = suite.run()
    assert (statuses(run), run.exit_code) == ({}, 0)


def test_a_maven_module_that_does_not_compile_is_a_load_error_of_its_test_files(tmp_path):
    maven = ECOSYSTEMS["maven"]
    with open_suite(maven.create(tmp_path)) as suite:
        run = suite.run({maven.source: NOT_CODE}, files=[maven.test_file, "gone"])
    assert statuses(run) == {maven.test_file: "failed"}
    assert run.cases[maven.test_file].load_error and run.exit_code
