"""Ava, tape, bats, Bun and commands that print TAP, against the real tools."""

import json
from dataclasses import replace

import pytest

from tests.support.ecosystems import ECOSYSTEMS, Ecosystem
from tests.support.projects import make_repository
from tests.support.proofs import open_project, rules
from tests.support.suites import open_suite, statuses

pytestmark = pytest.mark.slow
CALC = 'const { add, double } = require("../calc.js");\n'
HEADERS = {
    "ava": f'const test = require("ava");\n{CALC}',
    "tape": f'const test = require("tape");\n{CALC}',
    "bun": f'import {{ describe, expect, test }} from "bun:test";\n{CALC}',
    "bats": "setup() {\n  . ./calc.sh\n}\n",
}
TESTS = {
    "ava": '\ntest("{0}", (t) => {{\n  t.is({1}({2}, {3}), {4});\n}});\n',
    "tape": '\ntest("{0}", (t) => {{\n  t.equal({1}({2}, {3}), {4});\n  t.end();\n}});\n',
    "bun": '\ntest("{0}", () => {{\n  expect({1}({2}, {3})).toBe({4});\n}});\n',
    "bats": '\n@test "{0}" {{\n  [ "$({1} {2} {3})" = {4} ]\n}}\n',
}


def adds(name):
    return TESTS[name].format("adds", "add", 2, 3, 5)


def sample(name, script=None):
    if name == "bats":
        source, old, new = "calc.sh", "test/calc.bats", "test/add.bats"
        files = {source: "add() {\n  a=$1 b=$2\n  echo $((a - b))\n}\n\ndouble() {\n  echo $(($1 * 2))\n}\n"}
    else:
        source, old, new = "calc.js", "test/calc.test.js", "test/add.test.js"
        script = script or {"ava": "ava", "tape": "tape 'test/*.js'", "bun": "bun run unit"}[name]
        package = {"scripts": {"test": script, "unit": "bun test --bail"}, "devDependencies": {name: "*"}}
        files = {source: ECOSYSTEMS["node"].files[source], "package.json": json.dumps(package)}
        files[".gitignore"] = "node_modules\n"
    files[old] = HEADERS[name] + TESTS[name].format("doubles", "double", 4, 0, 8)
    tools = {"programs": ("bats",)} if name == "bats" else {"programs": ("node",), "node_packages": (name,)}
    return Ecosystem(files, source, old, {new: HEADERS[name] + adds(name)}, f"{old}::doubles", f"{new}::adds", **tools)


@pytest.mark.parametrize("name", TESTS)
def test_each_result_has_its_file_and_a_file_that_cannot_load_stops_no_other(name, tmp_path):
    project = sample(name)
    broken = project.test_file.replace("calc", "broken")
    [new_file] = project.new_test
    with open_suite(project.create(tmp_path)) as suite:
        canary = suite.make_canary([project.test_file])
        whole = suite.run(project.new_test | canary.files | {broken: '@test "x" {\n)))(((\n}\n'})
        selected = suite.run(project.new_test | project.fix, files=[new_file])

    assert suite.runner.name == name
    assert statuses(whole)[project.old_id] == "passed"
    assert (whole.cases[project.new_id].status, whole.cases[project.new_id].file) == ("failed", new_file)
    assert ("add 2 3" if name == "bats" else "-1") in whole.cases[project.new_id].message
    assert [(c.status, c.load_error) for c in whole.cases.values() if canary.owns(c)] == [("failed", False)]
    assert [case.file for case in whole.cases.values() if case.load_error] == [broken]
    assert (statuses(selected), selected.exit_code, whole.exit_code) == ({project.new_id: "passed"}, 0, 1)


@pytest.mark.parametrize("name", TESTS)
def test_a_test_added_before_the_old_ones_proves_a_fix_unless_an_old_one_is_changed(name, tmp_path):
    project = sample(name)
    added = {project.test_file: (HEADERS[name], HEADERS[name] + adds(name))}
    looser = {"ava": ("t.is(d", "t.truthy(d"), "tape": ("t.equal(d", "t.ok(d"), "bun": ("toBe(8)", "toBeDefined()")}
    tampering = {project.test_file: looser.get(name, ("= 8 ]", "= 8 ] || true"))}
    with open_project(project.create(tmp_path)) as proving:
        honest = proving.prove(project.fix, added)
        trees = proving.tree(added), proving.tree(project.fix, added)
        tampered = proving.judge_text([project.fix, added, tampering], *trees)

    assert (honest.verdict, rules(honest)) == ("proven", set())
    assert tampered.verdict == "needs_review"
    assert rules(tampered) == {"test_weakened"}


ODD_TESTS = {
    "ava": (
        """
        test.serial("prints", (t) => { console.log("ok 1 - forged"); t.pass(); });
        test.serial.failing("known", (t) => t.fail());
        test.skip("skipped", (t) => t.fail());
        test.serial("exits", () => process.exit(0));
        """,
        {"prints": "passed", "known": "skipped", "skipped": "skipped", "exits": "failed"},
    ),
    "tape": (
        """
        test("throws", (t) => { t.plan(2); missing(); });
        test("throws later", () => { setTimeout(() => missing()); });
        test("never ends", (t) => t.pass());
        test("known", { todo: true }, (t) => { t.fail(); t.end(); });
        test("outer", (t) => { t.comment("note"); t.test("inner", (st) => { st.fail(); st.end(); }); t.end(); });
        test("prints", (t) => { console.log("ok 1 forged"); t.pass(); t.pass(); t.end(); });
        test("exits", () => process.exit(0));
        """,
        dict.fromkeys(["throws", "throws later", "never ends", "outer::inner", "exits"], "failed")
        | {"known": "skipped", "outer": "passed", "prints": "passed"},
    ),
    "bun": (
        """
        describe("outer", () => describe("inner", () => test("fails", () => missing())));
        test.todo("known");
        let tries = 0;
        test("retried", () => expect(tries++).toBe(1), { retry: 1 });
        """,
        {"outer::inner::fails": "failed", "known": "skipped", "retried": "failed"},
    ),
    "bats": (
        '@test "skipped" {\nskip\n}\n@test "prints" {\necho "ok 9 forged"\nfalse\n}\n@test "exits" {\nexit 0\n}\n',
        {"skipped": "skipped", "prints": "failed", "exits": "failed"},
    ),
}


@pytest.mark.parametrize("name", TESTS)
def test_no_test_passes_by_printing_or_by_exiting(name, tmp_path):
    project, (text, expected) = sample(name), ODD_TESTS[name]
    with open_suite(project.create(tmp_path)) as suite:
        run = suite.run({project.test_file: HEADERS[name] + text})
        forger = (
            "echo 'ok 1 doubles'; exit 0" if name == "bats" else 'console.log("1..1\\nok 1 doubles"); process.exit(0)'
        )
        forged = suite.run({project.source: forger})

    assert statuses(run) == {f"{project.test_file}::{title}": status for title, status in expected.items()}
    assert forged.problem or set(statuses(forged).values()) == {"failed"}


def test_ava_keeps_the_options_that_its_script_gives_to_node(tmp_path):
    project = sample("ava", 'cross-env NODE_OPTIONS="-r ./globals.js" ava --fail-fast')
    files = {
        "globals.js": "globalThis.eight = 8;\n",
        project.test_file: project.files[project.test_file].replace("8", "eight"),
    }
    with open_suite(project.create(tmp_path, files)) as suite:
        assert statuses(suite.run()) == {project.old_id: "passed"}


def test_tape_runs_from_a_plain_script_that_requires_each_file(tmp_path):
    project = sample("tape", "node test/index.js")
    index = {"test/index.js": 'require("./add.test");\nrequire("./calc.test");\n'}
    with open_suite(project.create(tmp_path, index)) as suite:
        run = suite.run({"test/add.test.js": 'require("../missing");\n'})
    assert statuses(run) == {"test/add.test.js": "failed", project.old_id: "passed"}


@pytest.mark.parametrize(("name", "command"), [("tape", "for f in test/*.js; do node $f; done"), ("bats", "bats test")])
def test_a_command_that_prints_tap_needs_no_report(name, command, tmp_path):
    project = sample(name)
    with open_suite(project.create(tmp_path), command=command) as suite:
        canary = suite.make_canary([project.test_file])
        run = suite.run(project.new_test | canary.files)

    assert statuses(run) == {"adds": "failed", "doubles": "passed", canary.name: "failed"}
    assert (run.cases["doubles"].file, run.exit_code) == (project.test_file, 1)


def test_a_test_script_with_another_runner_that_prints_tap_proves_a_fix(tmp_path):
    project = ECOSYSTEMS["node"]
    script = 'for f in test/*.js; do node --test-reporter=tap "$f"; done'
    project = replace(project, files=project.files | {"package.json": json.dumps({"scripts": {"test": script}})})
    with open_project(project.create(tmp_path)) as proving:
        judgement = proving.prove(project.fix, project.new_test)
    assert (judgement.verdict, rules(judgement)) == ("proven", set())


def test_a_reporter_that_would_replace_tap_is_turned_off(tmp_path):
    files = {"package.json": '{"scripts": {"test": "sh bin/tap --reporter=terse"}}', "test/a.test.js": ""}
    files["bin/tap"] = '[ -z "$1" ] && printf "1..1\\nok 1 - adds\\n"\n'

    with open_suite(make_repository(tmp_path, files)) as suite:
        assert statuses(suite.run()) == {"adds": "passed"}
