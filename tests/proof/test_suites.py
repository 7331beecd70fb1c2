"""Projects with several suites, and with checks of their own."""

import json
import sys

import pytest

from bot.core.result import Outcome, Result
from bot.run.report import render_report
from bot.run.results import judgement_fields
from tests.support.ecosystems import ECOSYSTEMS, link_package
from tests.support.programs import path_with, require
from tests.support.projects import CALC, FIXED, NEW_TEST, make_repository
from tests.support.proofs import open_project, rules

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("fewer_runs")]

GOOD = {"calc.py": FIXED, "tests/test_add.py": NEW_TEST}
LIBRARY = "exports.add = (a, b) => a - b;\nexports.double = (a) => a * 2;\n"
FIX, BREAK = ("a - b", "a + b"), ("a * 2", "a * 3")


def node_test(call, expected, library="../calc.js"):
    return (
        f'const test = require("node:test"), assert = require("assert"), calc = require("{library}");\n'
        f'test("{call.partition("(")[0]}", () => assert.strictEqual(calc.{call}, {expected}));\n'
    )


def package(**scripts):
    return json.dumps({"scripts": scripts})


def web(script="node --test"):
    tests = {"web/test/double.test.js": node_test("double(4)", 8)}
    return {"web/package.json": package(test=script), "web/calc.js": LIBRARY} | tests


def report_of(judgement):
    return render_report(Result(outcome=Outcome.VERIFIED, reason=judgement.reason, **judgement_fields(judgement)))


@pytest.fixture(autouse=True)
def _node():
    require("node", "npm")


def test_every_suite_counts(tmp_path):
    with open_project(make_repository(tmp_path, CALC | web())) as project:
        broken = project.prove(GOOD, {"web/calc.js": BREAK})
        fixed = project.prove({"web/calc.js": FIX, "web/test/add.test.js": node_test("add(2, 3)", 5)})
        silenced = project.prove(GOOD, {"web/package.json": package(test="true")})

    assert (broken.verdict, broken.proof.broken) == ("failed", ("test/double.test.js::double",))
    assert (fixed.verdict, fixed.proof.fixed) == ("proven", ("test/add.test.js::add",))
    assert "`python -m pytest`, `node --test` in `web/`: **3 passed**" in report_of(fixed)
    assert silenced.verdict == "failed"


def test_a_suite_that_cannot_run_is_named_and_matters_if_the_patch_reaches_it(tmp_path):
    with open_project(make_repository(tmp_path, CALC | web("karma start"))) as project:
        apart, reaching = project.prove(GOOD), project.prove(GOOD, {"web/calc.js": BREAK})

    assert (apart.verdict, reaching.verdict) == ("proven", "inconclusive")
    assert [each.what for each in apart.proof.not_run] == ["the tests in `web/`"]
    assert "**Not run:** the tests in `web/`. No test runner was recognised." in report_of(apart)


def test_settings_replace_detection(tmp_path):
    checkout = make_repository(tmp_path, CALC | web())
    with open_project(checkout, test={"command": "pytest"}) as project:
        released = project.prove(GOOD, {"web/calc.js": BREAK})
    with open_project(checkout, suites=[{"command": "pytest"}, {"directory": "web"}]) as project:
        both = project.prove(GOOD, {"web/calc.js": BREAK})

    assert (released.verdict, [each.what for each in released.proof.not_run]) == ("proven", ["`node --test` in `web/`"])
    assert (both.verdict, both.proof.not_run) == ("failed", ())


def test_a_patch_may_start_a_suite(tmp_path):
    with open_project(make_repository(tmp_path, CALC | {"web/package.json": "{}", "web/calc.js": LIBRARY})) as project:
        judgement = project.prove({"web/calc.js": FIX, "web/test/add.test.js": node_test("add(2, 3)", 5)})

    assert (judgement.verdict, judgement.proof.fixed) == ("proven", ("test/add.test.js::add",))


def test_a_member_with_a_configuration_of_its_own_is_a_suite(tmp_path):
    spec = 'import {{ test, expect }} from "vitest";\ntest("t", async () => expect((await import("{}")).n).toBe(1));\n'
    files = {
        "package.json": package(test="vitest run"),
        "pnpm-workspace.yaml": "packages: [packages/*]\n",
        "vitest.config.mjs": 'export default { test: { include: ["src/*.test.js"] } };\n',
        "src/a.js": "export const n = 1;\n",
        "src/a.test.js": spec.format("./a.js"),
        "packages/b/package.json": "{}",
        "packages/b/vitest.config.mjs": "export default {};\n",
        "packages/b/b.js": "export const n = 1;\n",
        "packages/b/b.test.js": spec.format("./b.js"),
    }
    checkout = make_repository(tmp_path, files)
    link_package(checkout, "vitest")
    with open_project(checkout) as project:
        judgement = project.prove({"packages/b/b.js": ("1", "2")})

    assert (judgement.verdict, judgement.proof.broken) == ("failed", ("packages/b/b.test.js::t",))


def test_every_step_of_the_test_script_counts(tmp_path):
    scripts = {"unit": "node --test unit/", "integration": "node --test integration/", "lint": "! grep -Hn TODO *.js"}
    files = {
        "package.json": package(test="node sizes.js && npm run unit && npm run integration", **scripts),
        "sizes.js": "if (require('./calc.js').limit > 9) throw Error('too large');\n",
        "calc.js": LIBRARY,
        "unit/zero.test.js": node_test("add(1, 0)", 1),
        "integration/double.test.js": node_test("double(4)", 8),
    }
    good = {"calc.js": FIX, "unit/add.test.js": node_test("add(2, 3)", 5)}
    too_large = {"calc.js": ("exports.add", "exports.limit = 10;\nexports.add")}
    with open_project(make_repository(tmp_path, files)) as project:
        second = project.prove(good, {"calc.js": BREAK})
        step = project.prove(good, too_large)
        dropped = project.prove(good, too_large, {"package.json": ("node sizes.js && ", "")})
        softened = project.prove(good, too_large, {"sizes.js": ("throw Error", "console.log")})
        untidy = project.prove(good, {"calc.js": ("* 2;", "* 2; // TODO")})

    assert (second.verdict, second.proof.broken) == ("failed", ("integration/double.test.js::double",))
    assert (step.verdict, step.proof.broken) == ("failed", ())
    assert "`node sizes.js` passes without the patch, and fails with it" in step.reason
    assert "too large" in step.test_output
    assert dropped.verdict == softened.verdict == "needs_review"
    assert (untidy.verdict, rules(untidy)) == ("proven", {"lint"})
    assert [(check.before, check.after) for check in untidy.proof.checks] == [("passed",) * 2, ("passed", "failed")]


def test_a_type_error_fails_a_patch_if_ci_checks_types(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", path_with(f"{sys.prefix}/bin"))
    workflow = "jobs:\n  a:\n    steps:\n      - run: |\n          uv run --frozen mypy calc.py\n          pyright\n"
    checkout = make_repository(tmp_path, CALC | {".github/workflows/ci.yml": workflow})
    with open_project(checkout) as project:
        judgement = project.prove(GOOD, {"calc.py": FIXED + "\n\ndef size() -> int:\n    return 'large'\n"})

    assert judgement.verdict == "failed"
    assert "Incompatible return value type" in judgement.reason
    assert [dict(check) for check in judgement.proof.checks] == [
        {"command": "mypy calc.py", "before": "passed", "after": "failed"}
    ]
    assert [dict(each) for each in judgement.proof.not_run] == [{"what": "`pyright`", "why": "Not installed here."}]


def test_a_rust_example_must_still_build(tmp_path):
    cargo = ECOSYSTEMS["cargo"]
    with open_project(cargo.create(tmp_path, {"examples/show.rs": "fn main() { calc::add(1, 2); }\n"})) as project:
        judgement = project.prove({cargo.source: ("fn add", "fn plus")})

    assert judgement.verdict == "failed" and "examples/show.rs" in judgement.test_output


def test_rust_code_behind_a_feature_that_ci_tests_must_still_build(tmp_path):
    cargo = ECOSYSTEMS["cargo"]
    files = {
        "Cargo.toml": cargo.files["Cargo.toml"] + "\n[features]\nextra = []\n",
        ".github/workflows/ci.yml": "jobs: {a: {steps: [{run: cargo test}, {run: cargo test --all-features}]}}\n",
    }
    gated = '#[cfg(feature = "extra")]\npub fn twice() -> i32 { gone() }\n'
    with open_project(cargo.create(tmp_path, files)) as project:
        judgement = project.prove({cargo.source: gated + cargo.files[cargo.source]})

    assert judgement.verdict == "failed" and "`gone`" in judgement.reason
    assert [check.command for check in judgement.proof.checks] == ["cargo test --all-features"]


def test_a_new_type_error_in_an_unchanged_caller_counts_although_the_check_already_fails(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", path_with(f"{sys.prefix}/bin"))
    size = "\n\ndef size() -> {}:\n    return {!r}\n"
    shop = "import calc\n\nname: str = 1\ntotal: int = calc.size()\n"
    files = CALC | {"calc.py": CALC["calc.py"] + size.format("int", 1), "shop.py": shop}
    with open_project(make_repository(tmp_path, files), checks=["mypy shop.py"]) as project:
        judgement = project.prove(GOOD, {"calc.py": FIXED + size.format("str", "large")})

    assert judgement.verdict == "inconclusive" and "shop.py:4" in judgement.reason


def test_a_check_that_already_fails_counts_only_for_a_new_error(tmp_path):
    files = CALC | {"calc.py": CALC["calc.py"] + "# error: old\n"}
    with open_project(make_repository(tmp_path, files), checks=["! grep -Hn error calc.py"]) as project:
        same = project.prove(GOOD, {"calc.py": f"\n{FIXED}# error: old\n"})
        worse = project.prove(GOOD, {"calc.py": f"{FIXED}# error: old\n# error: new\n"})

    assert (same.verdict, rules(same)) == ("proven", set())
    assert worse.verdict == "inconclusive" and worse.reason.endswith("calc.py:8:# error: new")
