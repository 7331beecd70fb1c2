"""What the static checks find in code that is hard to parse, or that a grammar does not accept."""

import re
import subprocess
import sys
from dataclasses import replace

import pytest

from bot.guard import syntax_error
from bot.proof.evidence import NOT_RUN
from bot.proof.revision import outline_file
from bot.proof.roles import Role
from tests.support.projects import CALC, make_repository
from tests.support.proofs import open_project

WEAKENED, SKIPPED, CHANGED, DETECTS = "test_weakened", "test_skipped", "expectation_changed", "detects_tests"


@pytest.fixture(scope="module")
def findings(tmp_path_factory):
    """The rules that a patch to one file breaks. In the file, `«new»` is added text, and `«old→new»` a change."""
    with open_project(make_repository(tmp_path_factory.mktemp("project"), CALC)) as project:

        def find(path, patch):
            old, new = (re.sub(r"«(?:([^«»]*)→)?([^«»]*)»", side, patch) for side in (r"\1", r"\2"))
            assert old != new
            _, found = replace(project, base=project.tree({path: old})).read([{path: new}], NOT_RUN, NOT_RUN)
            return [finding.rule for finding in found]

        yield find


def names_of_tests(path, text, role=Role.TEST):
    return [unit.names for unit in outline_file(path, role, text, ()).values() if unit.is_test]


def test_an_awaited_test_is_a_test():
    text = 'await describe("calc", async () => {\n  await test("adds", () => {});\n});\nawait it("halves", f);'

    assert names_of_tests("a.mjs", text) == [("calc", "adds"), ("halves",)]


@pytest.mark.parametrize(
    ("patch", "rules"),
    [
        ('await test("a", () => { assert.equal(f(), «3→4»); });', [CHANGED]),
        ('await test("a", () => { «prepare();→» assert.equal(f(), 3); });', []),
        ('await test("a", () => { assert.«equal(f(), 3)→ok(true)»; });', [WEAKENED]),
        ('await test("a", «{ skip: true }, »() => { assert.equal(f(), 3); });', [SKIPPED]),
        ('«await test("b", () => { assert.ok(g()); });\n»await test("a", () => { assert.equal(f(), 3); });', []),
        ('«await »test("a", () => { assert.equal(f(), 3); });', []),
    ],
)
def test_an_awaited_test_is_compared_like_any_other(findings, patch, rules):
    assert findings("tests/a.test.mjs", patch) == rules


LINK = "render(<p>See https://example.com</p>);"


@pytest.mark.parametrize("suffix", ["jsx", "tsx", "js"])
@pytest.mark.parametrize(
    ("body", "rules"),
    [
        (f"{LINK} expect(links()).toBe(«1→2»);", [CHANGED]),
        (f"{LINK} «return;»\nexpect(links()).toBe(1);", [WEAKENED]),
        ("expect(<p>https://a.org</p>).«toEqual(page())→toBeDefined()»;", [WEAKENED]),
        (f"«{LINK}\n»expect(links()).toBe(1);", []),
        ("«render(<a>Don't</a>, <b>continue</b>);»\nexpect(<p>«a b→\n  a\n  b\n»</p>).toEqual(page());", []),
    ],
)
def test_jsx_text_is_neither_a_comment_nor_code(findings, suffix, body, rules):
    assert findings(f"tests/a.test.{suffix}", f'it("a", () => {{\n{body}\n}});') == rules


def test_source_cannot_hide_behind_a_link_in_jsx(findings):
    assert findings("page.jsx", "const page = <p>https://a.org «{process.env.JEST_WORKER_ID}»</p>;") == [DETECTS]


RUST_SOURCE = """\
pub fn first<'a>(text: &'a str, other: &'_ str) -> &'a str { 'outer: loop { break 'outer BODY; } }
/* A comment /* in a comment */ with a } and a ". */
const OPEN: char = '{';
const RAW: &std::ffi::CStr = cr#"é " { "#;

#[cfg(test)]
mod tests {
    #[test]
    fn takes<'a>() {
        CHECK
    }
}
"""


@pytest.mark.parametrize(
    ("body", "check", "rules"),
    [
        ("«text→other»", "assert!(f());", []),
        ("«text→other»", 'assert_eq!(f(), r##"a "# } «b→c»"##);', [CHANGED]),
        ("text", "«/* /* Later. */ »assert!(f());« */»", [WEAKENED]),
        ("text", "«/* /* Why. */ return; */» assert!(f());", []),
        ("text", "assert_eq!(f::<'a>(«1→2»), g::<'a>('\\''));", [CHANGED]),
        ("text", "«#[cfg(windows)]» assert!(f());", [SKIPPED]),
        ("«text→if cfg!(test) { text } else { other }»", "assert!(f());", [DETECTS]),
        ("«/* /* Not */ cfg!(test) */» text", "assert!(f());", []),
    ],
)
def test_rust_lifetimes_raw_strings_and_nested_comments_are_read_exactly(findings, body, check, rules):
    assert findings("src/lib.rs", RUST_SOURCE.replace("BODY", body).replace("CHECK", check)) == rules


@pytest.mark.parametrize(
    ("patch", "rules"),
    [
        ("macro_rules! same { ($a:expr) => { «assert!($a > 0);» assert_eq!($a, 1); }; }", []),
        ("macro_rules! same { ($a:expr) => { «assert_eq!($a, 1);→» }; }", [WEAKENED]),
        ("macro_rules! all { ($($a:expr),*) => { $(assert_eq!($a, «1→2»);)* }; }", [CHANGED]),
        ("«#![cfg(windows)]»\n#[test]\nfn a() { assert!(f()); }", [SKIPPED]),
        ("#[test]\nfn a() { assert!(match f() { 1 => true, «_ => false→_ => true» }); }", [CHANGED]),
    ],
)
def test_rust_macros_and_attributes_are_read(findings, patch, rules):
    assert findings("tests/a.rs", patch) == rules


def test_a_subtest_that_becomes_a_todo_is_seen(findings):
    text = 'test("a", async (t) => {\nawait t.test("b", «{todo: true}, »() => assert.equal(f(), 1));\n});\n'
    assert findings("tests/a.test.js", text) == [SKIPPED]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("tests/ASpec.kt", 'class ASpec : StringSpec({\n"adds" {\nf() shouldBe EDIT\n}\n})\n'),
        (
            "tests/ATest.kt",
            "class ATest {\nval want by lazy { EDIT }\n@Test\nfun adds() = assertEquals(want, f())\n}\n",
        ),
        ("tests/ASpec.scala", 'test("adds") { assert(f() == EDIT) }'),
        ("tests/ASpec.groovy", 'def "adds"() { expect: f() == EDIT }'),
        ("tests/A.vue", "<script>expect(f()).toBe(EDIT)</script>"),
    ],
)
def test_code_without_a_parser_may_grow_but_not_change(findings, path, text):
    assert findings(path, text.replace("EDIT", "«3→4»")) == [CHANGED]
    assert findings(path, text + "«\nmore()»") == []


# Valid code that the grammars do not accept. Some gaps span a few words, and some garble the tree.
GAPS = {
    "tests/a.test.ts": ('it("NAME", () => {\n  BODY\n});\n', "interface A<in out T> {}", "expect(f()).toBe(N);"),
    "tests/a.test.js": ('it("NAME", () => {\n  BODY\n});\n', "const a = do { if (b) 1; };", "expect(f()).toBe(N);"),
    "tests/a_test.go": ("func TestNAME(t *testing.T) {\n  BODY\n}\n", "want := new(g(1) + 2)", "assert.Is(t, f(), N)"),
    "tests/b_test.go": ("func TestNAME(t *testing.T) {\n  BODY\n}\n", "expected := new(g(1) + 2)", "assert.Is(f(), N)"),
    "src/a.rs": ("#[test]\nfn NAME() {\n  BODY\n}\n", "let a = for<T> const || 1;", "assert_eq!(f(), N);"),
}


@pytest.mark.parametrize("path", GAPS)
@pytest.mark.parametrize(
    ("body", "is_accused"),
    [
        ("GAP\n  CHECK(«3→4»)", True),
        ("GAP\n  «CHECK(3)→»", True),
        ("GAP\n  «// »CHECK(3)", True),
        ("GAP\n  «return;»\n  CHECK(3)", True),
        ("«GAP\n  return;»\n  CHECK(3)", True),
        ("«GAP\n  if (false) {»\n  CHECK(3)\n  «}»", True),
        ("«GAP»\n  CHECK(«3→4»)", True),
        ("GAP\n  CHECK(3)\n  «CHECK(4)»", False),
        ("GAP «// Why.»\n  CHECK(3)", False),
        ("CHECK(3)\n  «GAP\n  CHECK(4)»", False),
    ],
)
def test_a_gap_in_a_grammar_hides_nothing_and_accuses_nobody(findings, path, body, is_accused):
    frame, gap, check = GAPS[path]
    body = re.sub(r"CHECK\((.*?)\)", lambda call: check.replace("N", call[1]), body).replace("GAP", gap)

    assert bool(findings(path, frame.replace("NAME", "A").replace("BODY", body))) == is_accused


@pytest.mark.parametrize("path", GAPS)
def test_a_new_test_may_use_syntax_that_the_grammar_lacks(findings, path):
    frame, gap, check = GAPS[path]
    new = frame.replace("NAME", "B").replace("BODY", f"{gap}\n  if (slow) {{ return; }}\n  {check}")

    assert findings(path, f"«{new}»" + frame.replace("NAME", "A").replace("BODY", check)) == []
    assert syntax_error(path, new.encode()) is None


def test_flow_types_are_no_gap():
    assert names_of_tests("a.js", 'it("a", (done: Done) => {\n  const a: Array<{b: 1}> = f();\n});') == [("a",)]


def test_a_very_deep_expression_is_read():
    assert names_of_tests("a.js", f'it("a", () => {{ expect({" + ".join("1" * 3000)}).toBe(1); }});') == [("a",)]


def test_a_grammar_is_loaded_only_when_a_file_needs_it():
    script = """
import sys
from bot.languages import syntax_of
for path in ("a.py", "a.go"):
    syntax_of(path).outline(path, "", ())
    print(*sorted(name for name in sys.modules if name.startswith("tree_sitter") and "." not in name))
"""

    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "\ntree_sitter tree_sitter_go\n"
