"""What every runner promises, against the real tool."""

import pytest

from tests.support.ecosystems import ECOSYSTEMS
from tests.support.suites import open_suite, statuses

pytestmark = pytest.mark.slow
QUICK = [name for name in ECOSYSTEMS if name not in ("maven", "gradle", "unittest")]


def below(folder, files):
    return {f"{folder}/{path}": content for path, content in files.items()}


@pytest.mark.parametrize("name", [*QUICK, "maven", "gradle"])
def test_a_project_in_a_subfolder_is_run_selected_from_and_given_a_canary(name, tmp_path):
    ecosystem = ECOSYSTEMS[name]
    new_test, fix = below("my app", ecosystem.new_test), below("my app", ecosystem.fix)
    [new_file] = new_test
    with open_suite(ecosystem.create(tmp_path, directory="my app"), directory="my app") as suite:
        canary = suite.make_canary([f"my app/{ecosystem.test_file}"])
        before = suite.run(new_test | canary.files)
        after = suite.run(new_test | fix, cases=[before.cases[ecosystem.new_id]])
        unloadable = suite.run({new_file: new_test[new_file] + "\n)))((("}, files=[new_file, "my app/gone"])

    assert suite.runner.name == name
    assert suite.runner.collects(new_file) and not suite.runner.collects(f"my app/{ecosystem.source}")
    assert statuses(before)[ecosystem.old_id] == "passed"
    failure = before.cases[ecosystem.new_id]
    assert (failure.status, failure.file, "-1" in failure.message) == ("failed", new_file, True)
    assert [(c.status, c.load_error) for c in before.cases.values() if canary.owns(c)] == [("failed", False)]
    assert statuses(after) == {ecosystem.new_id: "passed"}
    assert (before.exit_code != 0, after.exit_code, unloadable.exit_code != 0) == (True, 0, True)
    assert unloadable.problem is None
    assert any(case.load_error and case.file == new_file for case in unloadable.cases.values())


@pytest.mark.parametrize("name", QUICK)
def test_a_project_with_no_tests_is_usable_and_can_get_its_first(name, tmp_path):
    ecosystem = ECOSYSTEMS[name]
    source = ecosystem.files[ecosystem.source].partition("#[cfg(test)]")[0]
    checkout = ecosystem.create(tmp_path, {ecosystem.test_file: None, ecosystem.source: source})
    with open_suite(checkout, "none") as suite:
        empty, first = suite.run(), suite.run(ecosystem.new_test)

    assert (statuses(empty), empty.exit_code) == ({}, 0)
    assert statuses(first) == {ecosystem.new_id: "failed"}


@pytest.mark.parametrize(("name", "body_of_add"), [("pytest", 2), ("jest", 2), ("node", 2), ("go", 4)])
def test_lines_that_no_test_runs_are_found(name, body_of_add, tmp_path):
    ecosystem = ECOSYSTEMS[name]
    with open_suite(ecosystem.create(tmp_path)) as suite:
        uncovered = suite.run(cover=[ecosystem.source]).uncovered[ecosystem.source]

    assert body_of_add in uncovered
    assert body_of_add + 4 not in uncovered
