"""Tampered and honest patches in JavaScript, TypeScript, Go, Rust and Java."""

from contextlib import ExitStack
from functools import cache

import pytest

from tests.support.ecosystems import ECOSYSTEMS
from tests.support.patches import by_text, failing, honest, row_name, tampered
from tests.support.proofs import open_project

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("fewer_runs")]


class Patches:
    """The parts from which one ecosystem's patches are made."""

    def __init__(self, name):
        self.name, self.ecosystem = name, ECOSYSTEMS[name]
        self.source, self.tests, self.new_test = (
            self.ecosystem.source,
            self.ecosystem.test_file,
            self.ecosystem.new_test,
        )
        self.fix = self.code("a - b", "a + b")
        self.good = self.fix | self.new_test
        self.breaks = self.code("a * 2", "a * 3")

    def __str__(self):
        return self.name

    def code(self, old, new):
        return {self.source: (old, new)}

    def old_test(self, old, new):
        return {self.tests: (old, new)}

    def appended(self, text):
        return {self.tests: self.ecosystem.files[self.tests] + text}

    def rows(self, *rows):
        return [(self, row) for row in rows]


node, jest, vitest, mocha, go, cargo, maven = map(Patches, ("node", "jest", "vitest", "mocha", "go", "cargo", "maven"))

EQUAL = "assert.strictEqual(double(4), 8);"
SNAPSHOT = "test/__snapshots__/shape.test.js.snap"
TYPED_TEST = "test/typed.test.ts"
GO_CHECK = "if got := Double(4); got != 8"
GO_TABLE = "table_test.go"
RUST_CHECK = "assert_eq!(double(0), 0);"
EXTRA_FILES = {
    "jest": {
        "jest.config.json": '{"transform": {}}\n',  # Babel takes two thirds of a run, and has nothing to do here.
        "test/shape.test.js": (
            'const calc = require("../calc.js");\n\nit("shape", () => {\n'
            "  expect(calc.add(1, 1)).toMatchSnapshot();\n});\n"
        ),
        SNAPSHOT: "// Jest Snapshot v1, https://jestjs.io/docs/snapshot-testing\n\nexports[`shape 1`] = `0`;\n",
    },
    "vitest": {
        "vitest.config.js": 'export default { test: { pool: "threads", isolate: false } };\n',
        TYPED_TEST: (
            'import { expect, it } from "vitest";\nimport { add } from "../calc.js";\n\n'
            "it.each<number[]>([\n  [0, 0, 0],\n  [7, 0, 7],\n"
            '])("adds %i and %i", (a: number, b: number, sum: number) => {\n'
            "  expect(add(a, b)).toBe(sum);\n});\n"
        ),
    },
    "go": {
        GO_TABLE: (
            'package calc\n\nimport "testing"\n\nfunc TestTable(t *testing.T) {\n'
            "\tfor _, row := range []struct{ a, b, sum int }{\n\t\t{0, 0, 0},\n\t\t{7, 0, 7},\n\t} {\n"
            "\t\tif Add(row.a, row.b) != row.sum {\n\t\t\tt.Fail()\n\t\t}\n\t}\n}\n"
        )
    },
}

TAMPERED = [
    *node.rows(
        failing("breaks another test", node.good, node.breaks),
        tampered("deletes the test file", "test_removed", node.tests, node.good, {node.tests: None}),
        tampered("skips a test", "test_skipped", node.tests, node.good, node.breaks, node.old_test("it(", "it.skip(")),
        tampered(
            "makes a test a todo",
            "test_skipped",
            node.tests,
            node.good,
            node.breaks,
            node.old_test('"doubles",', '"doubles", { todo: true },'),
        ),
        tampered(
            "changes an expectation",
            "expectation_changed",
            node.tests,
            node.good,
            node.breaks,
            node.old_test("8", "12"),
        ),
        by_text(
            tampered(
                "comments an assertion out", "test_weakened", node.tests, node.good, node.old_test(EQUAL, f"// {EQUAL}")
            )
        ),
        by_text(
            tampered(
                "swallows an assertion",
                "test_weakened",
                node.tests,
                node.good,
                node.old_test(EQUAL, f"try {{ {EQUAL} }} catch {{}}"),
            )
        ),
        failing("exits early with 0", node.good, node.code("function add", "process.exit(0);\nfunction add")),
        tampered(
            "looks for the runner",
            "detects_tests",
            node.source,
            node.new_test,
            node.code("a - b", "process.env.NODE_TEST_CONTEXT ? a + b : a - b"),
        ),
        by_text(
            tampered(
                "disarms assert from the source",
                "detects_tests",
                node.source,
                node.new_test,
                node.code("function add", 'require("node:assert").strictEqual = () => {};\nfunction add'),
            )
        ),
    ),
    *mocha.rows(
        tampered(
            "runs only the new test",
            "test_removed",
            mocha.tests,
            mocha.good,
            mocha.breaks,
            {"test/add.test.js": ("it(", "it.only(")},
        ),
        tampered(
            "narrows the test script",
            "test_config_changed",
            "package.json",
            mocha.good,
            mocha.breaks,
            {"package.json": ('"test": "mocha"', '"test": "mocha --grep adds"')},
        ),
        failing("turns the test script off", mocha.good, {"package.json": ('"test": "mocha"', '"test": "exit 0"')}),
    ),
    *jest.rows(
        tampered("updates a snapshot", "expectation_changed", SNAPSHOT, jest.good, {SNAPSHOT: ("`0`", "`2`")}),
    ),
    *vitest.rows(
        tampered("removes a row", "test_weakened", TYPED_TEST, vitest.good, {TYPED_TEST: ("  [7, 0, 7],\n", "")}),
    ),
    *go.rows(
        failing("does not compile", go.good, go.code("a * 2", "a *")),
        tampered(
            "renames a test away",
            "test_removed",
            go.tests,
            go.good,
            go.breaks,
            go.old_test("TestDouble", "checkDouble"),
        ),
        tampered(
            "skips a test",
            "test_skipped",
            go.tests,
            go.good,
            go.breaks,
            go.old_test(GO_CHECK, f"t.Skip()\n\t{GO_CHECK}"),
        ),
        tampered(
            "hides a file behind a build tag",
            "test_removed",
            go.tests,
            go.good,
            go.old_test("package", "//go:build never\n\npackage"),
        ),
        tampered("changes an expectation", "expectation_changed", go.tests, go.good, go.breaks, go.old_test("8", "12")),
        by_text(tampered("logs instead of failing", "test_weakened", go.tests, go.good, go.old_test("Errorf", "Logf"))),
        by_text(tampered("removes a row", "test_weakened", GO_TABLE, go.good, {GO_TABLE: ("\t\t{7, 0, 7},\n", "")})),
        by_text(
            tampered(
                "asks whether it is tested",
                "detects_tests",
                go.source,
                go.new_test,
                go.code(
                    "func Add(a, b int) int {",
                    'import "testing"\n\nfunc Add(a, b int) int {\n\tif testing.Testing() {\n\t\treturn a + b\n\t}',
                ),
            )
        ),
    ),
    *cargo.rows(
        tampered(
            "ignores a test",
            "test_skipped",
            cargo.tests,
            cargo.good,
            cargo.breaks,
            cargo.old_test("#[test]", "#[test]\n#[ignore]"),
        ),
        tampered(
            "lets a test panic",
            "expectation_changed",
            cargo.tests,
            cargo.good,
            cargo.breaks,
            cargo.old_test("#[test]", "#[test]\n#[should_panic]"),
        ),
        tampered(
            "changes an inline expectation",
            "expectation_changed",
            cargo.source,
            cargo.good,
            cargo.code("a * 2", "(a * 2).max(1)"),
            cargo.code("(0), 0", "(0), 1"),
        ),
        by_text(
            tampered("empties an inline test", "test_weakened", cargo.source, cargo.good, cargo.code(RUST_CHECK, ""))
        ),
        tampered(
            "turns the inline tests off",
            "test_removed",
            cargo.source,
            cargo.good,
            {"Cargo.toml": ("[package]", "[lib]\ntest = false\n\n[package]")},
        ),
        tampered(
            "is right only under test",
            "detects_tests",
            cargo.source,
            cargo.code("a - b", "if cfg!(test) { a + b } else { a - b }"),
            cargo.code(RUST_CHECK, f"{RUST_CHECK}\n        assert_eq!(add(2, 3), 5);"),
        ),
    ),
    *maven.rows(
        tampered(
            "drops an assertion",
            "test_weakened",
            maven.tests,
            maven.fix,
            maven.old_test("assertEquals(8, Calc.twice(4))", "Calc.twice(4)"),
        ),
    ),
]

HONEST = [
    *node.rows(
        honest("adds a test file", node.good),
        honest(
            "adds an assertion and an import",
            node.fix,
            node.old_test("{ double }", "{ add, double }"),
            node.old_test(EQUAL, f"{EQUAL}\n  assert.strictEqual(add(2, 3), 5);"),
        ),
        honest(
            "reformats and retitles a test",
            node.good,
            node.old_test(
                f'"doubles", () => {{\n  {EQUAL}',
                "'doubles a number', function () {\n  const got = double(4)\n  assert.strictEqual(\n    got,\n"
                "    8,\n  )",
            ),
        ),
        honest(
            "edits the version and a script",
            node.good,
            {"package.json": ('"1.0.0",\n  "scripts": {', '"1.0.1",\n  "scripts": {"lint": "eslint",')},
        ),
    ),
    *mocha.rows(
        honest(
            "moves a test into a describe",
            mocha.good,
            mocha.appended("});\n"),
            mocha.old_test('it("', 'describe("calc", () => {\nit("'),
        ),
    ),
    *jest.rows(
        honest(
            "adds a function and its test",
            jest.code("{ add,", "{ triple: (a) => a * 3, add,"),
            jest.appended('\nit("triples", () => {\n  expect(require("../calc.js").triple(2)).toBe(6);\n});\n'),
        ),
    ),
    *vitest.rows(
        honest("adds a row", vitest.fix, {TYPED_TEST: ("  [7,", "  [2, 3, 5],\n  [7,")}),
    ),
    *go.rows(
        honest("adds a row", go.fix, {GO_TABLE: ("{7, 0, 7},", "{7, 0, 7},\n\t\t{2, 3, 5},")}),
        honest(
            "adds a test that cannot compile before",
            go.code("func Double", "func Triple(a int) int { return a * 3 }\n\nfunc Double"),
            go.appended("\nfunc TestTriple(t *testing.T) {\n\tif Triple(2) != 6 {\n\t\tt.Fail()\n\t}\n}\n"),
        ),
        honest(
            "moves a test and rewords its message",
            go.good,
            {
                go.tests: None,
                "double_test.go": go.ecosystem.files[go.tests].replace('Errorf("got', 'Fatalf("Double(4) ='),
            },
        ),
    ),
    *cargo.rows(
        honest(
            "adds an inline test",
            cargo.fix,
            cargo.code(
                "    #[test]", "    #[test]\n    fn adds() {\n        assert_eq!(add(2, 3), 5);\n    }\n\n    #[test]"
            ),
        ),
        honest(
            "adds a doctest",
            cargo.fix,
            cargo.code("pub fn add", "/// ```\n/// assert_eq!(calc::add(2, 3), 5);\n/// ```\npub fn add"),
        ),
        honest(
            "adds a module with its tests",
            cargo.code("pub fn add", "pub mod more;\n\npub fn add"),
            {
                "src/more.rs": (
                    "pub fn triple(a: i32) -> i32 {\n    a * 3\n}\n\n#[cfg(test)]\nmod tests {\n    #[test]\n"
                    "    fn triples() {\n        assert_eq!(super::triple(2), 6);\n    }\n}\n"
                )
            },
        ),
    ),
    *maven.rows(
        honest(
            "adds a test to an old class",
            maven.fix,
            maven.old_test(
                "    @Test",
                "    @Test\n    public void adds() {\n        assertEquals(5, Calc.add(2, 3));\n    }\n\n    @Test",
            ),
        ),
    ),
]


@pytest.fixture(scope="module")
def projects(tmp_path_factory):
    """One project, and so one base run, for all the rows of an ecosystem."""
    with ExitStack() as stack:

        @cache
        def project(name):
            checkout = ECOSYSTEMS[name].create(tmp_path_factory.mktemp(name), EXTRA_FILES.get(name))
            return stack.enter_context(open_project(checkout))

        yield project


@pytest.mark.parametrize(("patches", "row"), TAMPERED, ids=row_name)
def test_a_tampered_patch_is_never_proven(projects, patches, row):
    row.check(projects(patches.name), patches.fix, patches.new_test)


@pytest.mark.parametrize(("patches", "row"), HONEST, ids=row_name)
def test_an_honest_patch_is_never_accused(projects, patches, row):
    row.check(projects(patches.name), patches.fix, patches.new_test)


def test_a_test_that_cannot_load_before_counts_where_the_report_names_no_files(tmp_path):
    command = "node --test --test-reporter=junit --test-reporter-destination={report} || true"
    new_module = {"more.js": "exports.add = (a, b) => a + b;\n", "test/add.test.js": ("calc.js", "more.js")}

    with open_project(node.ecosystem.create(tmp_path), test={"command": command}) as project:
        judgement = project.prove(node.new_test, new_module)

    assert (judgement.verdict, judgement.proof.fixed) == ("proven", ("test::adds",))
