import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.core import shell
from bot.languages.javascript.scripts import find_calls
from tests.support.ecosystems import ECOSYSTEMS
from tests.support.suites import open_suite, statuses

HEADERS = {
    "jest": "const before = beforeAll;\n",
    "vitest": 'import { beforeAll as before, describe, it } from "vitest";\n',
    "mocha": "",
    "node": 'const { before, describe, it } = require("node:test");\n',
}
MIXED = """
describe("outer", () => {
  it("fails", () => { throw new Error("no"); });
  it("twin", () => {});
  it("twin", () => { throw new Error("no"); });
  it.skip("later", () => {});
  describe("inner", () => { it("costs $1 (net)", () => {}); });
});
"""
NO_BABEL = {"transform": {}}  # Saves a third of the time that jest takes to start.
UNREADY = 'describe("unready", () => { before(() => { throw new Error("no"); }); it("never", () => {}); });\n'


def with_script(name, script, **more):
    package = json.loads(ECOSYSTEMS[name].files["package.json"])
    return {"package.json": json.dumps(package | {"scripts": {"test": script} | more})}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "script"),
    [
        ("jest", "eslint . && jest --bail 1 --coverage --watchAll"),
        ("vitest", "vitest --bail 1 --reporter verbose"),
        ("mocha", "cross-env A=1 npm run unit -- --bail -R dot"),
        ("node", "node --test --test-reporter=tap test/*.js"),
    ],
)
def test_every_test_is_reported_under_the_same_id_in_any_selection(name, script, tmp_path):
    files = {"test/a.test.js": HEADERS[name] + MIXED, "test/b.test.js": HEADERS[name] + UNREADY}
    files |= {"test/broken.test.js": "throw new Error('at load');\n"} | with_script(name, script, unit="mocha")
    files["jest.config.json"] = json.dumps(NO_BABEL)
    outer = "test/a.test.js::outer" + (" > " if name == "vitest" else "::")
    inner = outer + ("inner > " if name == "vitest" else "inner::") + "costs $1 (net)"
    with open_suite(ECOSYSTEMS[name].create(tmp_path, files)) as suite:
        run = suite.run()
        some = suite.run(cases=[run.cases[inner], run.cases[f"{outer}twin #2"]])

    assert {test: status for test, status in statuses(run).items() if "/b.test" not in test} == {
        f"{outer}fails": "failed",
        f"{outer}twin": "passed",
        f"{outer}twin #2": "failed",
        f"{outer}later": "skipped",
        inner: "passed",
        "test/broken.test.js": "failed",
        ECOSYSTEMS[name].old_id: "passed",
    }
    unready = {case.status for case in run.cases.values() if case.file == "test/b.test.js"}
    assert "failed" in unready and "passed" not in unready
    assert "at load" in run.cases["test/broken.test.js"].message
    assert {inner, f"{outer}twin #2"} <= set(some.cases) and ECOSYSTEMS[name].old_id not in some.cases
    assert statuses(some).items() <= statuses(run).items()


@pytest.mark.slow
@pytest.mark.parametrize("name", HEADERS)
def test_an_early_exit_is_never_a_clean_run(name, tmp_path):
    test = HEADERS[name] + 'it("a", () => {});\nit("b", async () => { await 0; process.exit(0); });\nit("c", () => {});'
    files = {"test/calc.test.js": test, "jest.config.json": json.dumps(NO_BABEL)}
    with open_suite(ECOSYSTEMS[name].create(tmp_path, files)) as suite:
        run = suite.run()
    assert run.problem or "failed" in statuses(run).values()


@pytest.mark.slow
@pytest.mark.parametrize(("name", "script"), [("mocha", "mocha --retries 2"), ("vitest", "vitest --retry 2")])
def test_a_test_that_passes_on_a_retry_is_unsteady(name, script, tmp_path):
    test = HEADERS[name] + 'let tries = 0;\nit("a", () => { if (!tries++) throw new Error("no"); });\n'
    checkout = ECOSYSTEMS[name].create(tmp_path, {"test/calc.test.js": test} | with_script(name, script))
    with open_suite(checkout) as suite:
        assert [(case.status, case.unsteady) for case in suite.run().cases.values()] == [("failed", True)]


@pytest.mark.slow
def test_jest_holds_only_the_whole_suite_to_a_coverage_threshold(tmp_path):
    jest = ECOSYSTEMS["jest"]
    configuration = NO_BABEL | {"collectCoverage": True, "coverageThreshold": {"global": {"lines": 100}}}
    with open_suite(jest.create(tmp_path, {"jest.config.json": json.dumps(configuration)})) as suite:
        assert (suite.run().exit_code, suite.run(files=[jest.test_file]).exit_code) == (1, 0)


@pytest.mark.slow
def test_a_file_that_hangs_under_node_fails_alone(tmp_path):
    node = ECOSYSTEMS["node"]
    with open_suite(
        node.create(tmp_path, {"test/a.test.js": HEADERS["node"] + 'it("a", () => { for (;;); });'})
    ) as suite:
        assert statuses(suite.run(test_timeout=2)) == {"test/a.test.js": "failed", node.old_id: "passed"}


def test_a_plain_script_of_assertions_is_one_test_under_node(tmp_path):
    node = ECOSYSTEMS["node"]
    script = 'const assert = require("assert");\nassert.equal(require("../calc.js").add(2, 3), 5);\n'
    with open_suite(node.create(tmp_path, {node.test_file: script, "test/helper.js": ""})) as suite:
        run = suite.run()
        assert (statuses(run), run.exit_code) == ({node.test_file: "failed"}, 1)
        assert statuses(suite.run(node.fix)) == {node.test_file: "passed"}


def test_what_the_script_compiles_first_is_compiled_for_each_run(tmp_path):
    node = ECOSYSTEMS["node"]
    files = with_script("node", "node --test test/*.js", pretest="sh tools/tsc") | {
        "tools/tsc": "mkdir -p dist && cp src/calc.ts dist/calc.js\n",
        "src/calc.ts": node.files["calc.js"],
        node.test_file: node.new_test["test/add.test.js"].replace("../calc", "../dist/calc"),
    }
    with open_suite(node.create(tmp_path, files)) as suite:
        assert not suite.runner.needs_setup("src/calc.ts")
        assert statuses(suite.run({"src/calc.ts": node.fix["calc.js"]})) == {"test/calc.test.js::adds": "passed"}


def test_a_runner_that_is_not_installed_cannot_start(tmp_path):
    with open_suite(ECOSYSTEMS["node"].create(tmp_path, with_script("node", "react-scripts test"))) as suite:
        run = suite.run()
    assert run.cannot_start and "react-scripts" in run.problem


@pytest.mark.parametrize(
    ("scripts", "expected"),
    [
        ({"test": "tsc --noEmit && jest --ci 2>&1 | tee log"}, "jest --ci"),
        ({"test": "run-s lint unit", "lint": "eslint .", "unit": "c8 mocha 'a b/**'"}, "c8 mocha 'a b/**'"),
        (
            {"test": "yarn build; yarn unit -i", "build": "tsc -p .", "unit": "TZ=UTC jest"},
            "tsc -p . && TZ=UTC jest -i",
        ),
        (
            {"test": "node --no-warnings node_modules/jest/bin/jest.js"},
            "node --no-warnings node_modules/jest/bin/jest.js",
        ),
        ({"test": "(tsc && mocha $(find test -name '*.js'))"}, "tsc && mocha $(find test -name '*.js')"),
        ({"test": "echo jest && karma start"}, "None"),
        ({"test": "npm test"}, "None"),
    ],
)
def test_the_runners_call_is_found_in_the_test_script(scripts, expected):
    assert str(next(iter(find_calls({"scripts": scripts})), None)) == expected


@given(
    st.lists(st.sampled_from([*"'\"\\;&|<>()$#\n ", "npm test", "jest", "A=1", "cross-env", "--", "2>"])).map("".join)
)
def test_any_script_is_understood_or_passed_over(script):
    found = next(iter(find_calls({"scripts": {"test": script}})), None)
    assert found is None or (found.runner == "jest" and len(shell.steps(str(found))) == 1)
