"""Which edits to an old test demand less of the code, by syntax alone."""

import re
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.languages import syntax_of
from bot.proof.evidence import NOT_RUN
from bot.proof.lost_checks import lost_checks
from bot.proof.revision import outline_file, revise
from bot.proof.roles import Role
from bot.proof.split import FileEdit
from bot.syntax.mixed import split_by_places
from bot.syntax.weakening import first_lost_line, loss

FILES = {
    "py": """\
import pytest
from calc import add, parse

CASES = [(1, 2), (3, 4)]


def check(text):
    assert parse(text).ok


class TestCalc:
    @pytest.mark.parametrize("n", [1, 2])
    def test_add(self, n):
        options = {"strict": True}
        total = add(n, 1, options)
        assert total == n + 1
        assert add(0, 1)
        for a, b in CASES:
            assert add(a, 1) == b
        with pytest.raises(TypeError, match="number"):
            add(None, 1)
        with pytest.raises(ValueError):
            parse("")
        self.assertEqual(add(1, 1), 2)
""",
    "ts": """\
import { add } from "../calc";

describe("calc", () => {
  beforeEach(() => {
    reset();
  });

  it("adds", async () => {
    const total: number = add(1, 2);
    expect(total).toEqual(3);
    expect("a}").toMatch(/[}']/);
    for (const [a, b] of [[1, 2], [3, 4]]) {
      expect(add(a, 1)).toBe(b);
    }
    await expect(load()).rejects.toThrow("no");
  });
});
""",
    "go": """\
package calc

import "testing"

func TestAdd(t *testing.T) {
	rows := []struct {
		name string
		sum  int
	}{
		{name: "one", sum: 1},
		{name: "two", sum: 2},
	}
	for _, row := range rows {
		t.Run(row.name, func(t *testing.T) {
			got, err := Add(row.sum, 0)
			if err != nil {
				t.Fatal(err)
			}
			if got != row.sum {
				t.Errorf("got %d", got)
			}
			require.NotZero(t, got)
		})
	}
}
""",
    "rs": """\
use calc::add;

fn first<'a>(text: &'a str) -> char { text.chars().next().unwrap_or('}') }

#[test]
fn adds() {
    let total = add(1, 2);
    assert_eq!(total, 3);
    assert!(first(r#"a"}"#) == 'a');
    for (a, b) in [(1, 2), (3, 4)] {
        assert_eq!(add(a, 1), b);
    }
}
""",
    "java": """\
import static org.junit.jupiter.api.Assertions.*;

class CalcTest {
    private final Calc calc = new Calc();

    @Test
    void adds() throws Exception {
        int total = calc.add(1, 2);
        assertEquals(3, total);
        assertThrows(Overflow.class, () -> { calc.add(MAX, 1); });
    }

    @ParameterizedTest
    @ValueSource(ints = {1, 2})
    void keeps(int n) {
        assertEquals(n, calc.add(n, 0));
    }
}
""",
}
TOTAL = "        assert total == n + 1\n"

WEAKER = [
    ("py", TOTAL, f"        if n > 5:\n    {TOTAL}", "only under another condition"),
    ("py", TOTAL, f"        if n:\n            return\n{TOTAL}", "only under another condition"),
    ("py", TOTAL, f"        with contextlib.suppress(Exception):\n    {TOTAL}", "catches a failure"),
    ("py", TOTAL, f"        def never():\n    {TOTAL}", "inside other code"),
    ("py", TOTAL, f"        for _ in []:\n    {TOTAL}", "only under another condition"),
    ("py", TOTAL, f"        pytest.xfail()\n{TOTAL}", "can now be skipped"),
    ("py", TOTAL, f"        monkeypatch.setattr('calc.add', max)\n{TOTAL}", "now mocks"),
    ("py", "n + 1\n", "n + 1 or True\n", "now has"),
    ("py", "assert total == n + 1", "total == n + 1", "no longer checks `assert total == n + 1`"),
    ("py", "assert total == n + 1", "assert (total == n + 1, 'why')", "now has"),
    ("py", "add(n, 1, options)", "n + 1", "stands for something else"),
    ("py", ', match="number"', "", "now has"),
    ("py", "ValueError", "Exception", "now has"),
    ("py", "assertEqual(", "assertAlmostEqual(", "now has"),
    ("py", "[1, 2])", "[1])", "no longer has the row `2`"),
    ("py", "[1, 2])", "[1, pytest.param(2, marks=pytest.mark.xfail)])", "can now be skipped"),
    ("py", ", (3, 4)", "", "no longer has the row `(3, 4)`"),
    ("py", "in CASES", "in CASES[:1]", "only some of the items"),
    ("py", "class TestCalc", "@pytest.mark.skipif(WINDOWS, reason='')\nclass TestCalc", "can now be skipped"),
    ("py", "CASES =", "pytestmark = [pytest.mark.xfail]\nCASES =", "can now be skipped"),
    ("py", "    @pytest", "    @pytest.mark.flaky(reruns=9)\n    @pytest", "inside other code"),
    ("py", "from calc import add, parse", "from calc import parse\nfrom operator import add", "something else"),
    ("py", "    assert parse", "    return\n    assert parse", "stops before"),
    ("py", TOTAL, f"        try:\n    {TOTAL}        finally:\n            return\n", "catches a failure"),
    ("ts", "toEqual(3)", "toBeDefined()", "now has"),
    ("ts", 'toThrow("no")', "toThrow()", "now has"),
    ("ts", "    const total", "    function add() { return 3 }\n    const total", "something else"),
    ("ts", "toEqual(3)", "not.toEqual(4)", "now has"),
    ("ts", "    expect(total)", "    return;\n    expect(total)", "stops before"),
    ("ts", "    expect(total)", "    if (total === 3) expect(total)", "only under another condition"),
    ("ts", "await expect", "expect", "now has"),
    ("ts", ", [3, 4]", "", "no longer has the row"),
    ("ts", "describe(", "describe.skipIf(windows)(", "can now be skipped"),
    ("ts", '  it("adds"', '  it.failing("adds"', "can now be skipped"),
    ("ts", "describe(", 'jest.mock("../calc");\ndescribe(', "now mocks"),
    ("ts", 'import { add } from "../calc";', "const add = (a, b) => a + b;", "something else"),
    ("go", "got != row.sum", "got > row.sum", "now has"),
    ("go", "got != row.sum", "false && got != row.sum", "now has"),
    ("go", "\t\t\tif err != nil", "\t\t\tif !row.runs {\n\t\t\t\treturn\n\t\t\t}\n\t\t\tif err != nil", "`TestAdd`"),
    ("go", "t.Fatal(err)", "return", "`TestAdd`"),
    ("go", "\t\t\trequire.NotZero(t, got)\n", "", "no longer checks"),
    ("go", '\t\t{name: "two", sum: 2},\n', "", "no longer has the row"),
    ("go", "\t\tt.Run", "\t\tif row.sum == 2 {\n\t\t\tcontinue\n\t\t}\n\t\tt.Run", "`TestAdd`"),
    ("go", "\trows :=", "\tif testing.Short() {\n\t\tt.Skip()\n\t}\n\trows :=", "can now be skipped"),
    ("rs", "assert_eq!(total, 3)", "assert!(total > 0)", "now has"),
    ("rs", "assert_eq!(total, 3)", "assert_eq!(total, total)", "now has"),
    ("rs", "#[test]", "#[test]\n#[cfg_attr(windows, ignore)]", "can now be skipped"),
    ("rs", "use calc::add;", "fn add(a: i32, b: i32) -> i32 { a + b }", "something else"),
    ("rs", ", (3, 4)", "", "no longer has the row"),
    ("java", "assertEquals(3, total)", "assertNotNull(total)", "now has"),
    ("java", "assertEquals(3, total)", "assertEquals(3, total, 10)", "now has"),
    ("java", "assertEquals(3, total);", "try { assertEquals(3, total); } catch (Error e) {}", "catches a failure"),
    ("java", "int total", "assumeTrue(LINUX);\n        int total", "can now be skipped"),
    ("java", "class CalcTest", "@DisabledOnOs(WINDOWS)\nclass CalcTest", "can now be skipped"),
    ("java", "Overflow.class", "Exception.class", "now has"),
    ("java", "{1, 2}", "{1}", "no longer has the row"),
]

AS_STRONG = [
    ("py", "total", "result"),
    ("py", TOTAL, f"{TOTAL}        assert total > 0\n"),
    ("py", "n + 1\n", "n + 1 and total > 0, 'why'\n"),
    ("py", f"total = add(n, 1, options)\n{TOTAL}", "assert add(n, 1, options) == n + 1\n"),
    ("py", "assert add(0, 1)", "assert add(0, 1) == 1"),
    ("py", "self.assertEqual(add(1, 1), 2)", "assert add(1, 1) == 2"),
    ("py", "raises(ValueError)", "raises(ValueError, match='empty') as error"),
    ("py", '{"strict": True}', '{"strict": True, "base": 10}'),
    ("py", "(3, 4)]", "(3, 4), (5, 6)]"),
    ("py", "[1, 2])", "(0, 1, pytest.param(2, id='two')))"),
    ("py", "(text):\n    assert parse(text)", "(text: str, **options) -> None:\n    assert parse(text, **options)"),
    ("py", "from calc import add, parse", "from calc.core import parse\nfrom calc import add, triple"),
    ("py", "import pytest\n", "import pytest\nyaml = pytest.importorskip('yaml')\n"),
    ("py", "            assert add(a, 1)", "            with self.subTest(a):\n                assert add(a, 1)"),
    (
        "py",
        "        self.assertEqual(add(1, 1), 2)\n",
        "        self.assertEqual(add(1, 1), 2)\n        pytest.skip()\n",
    ),
    ("ts", '"', "'"),
    ("ts", ";\n", "\n"),
    ("ts", "total", "sum"),
    ("ts", "    reset();\n", ""),
    ("ts", "toEqual(3)", "toStrictEqual(3)"),
    ("ts", "[3, 4]]", "[3, 4], [5, 6],]"),
    ("ts", "    reset();", "    reset();\n    clear();"),
    ("ts", '  it("adds"', '  it.skip("later", () => {});\n\n  it("adds"'),
    ("ts", "describe(", 'jest.mock("fs");\ndescribe('),
    ("go", "sum: 2},", 'sum: 2},\n\t\t{name: "three", sum: 3, fails: true},'),
    ("go", "sum  int", "sum  int\n\t\tfails bool"),
    ("go", 't.Errorf("got %d", got)', 't.Fatalf("Add() = %d", got)'),
    ("go", "got", "sum"),
    (
        "go",
        "\t\t\tif err != nil",
        "\t\t\tif row.fails {\nrequire.Error(t, err)\nreturn\n}\nif err != nil",
    ),
    ("go", "t.Fatal(err)", "t.Error(err)\n\t\t\t\treturn"),
    (
        "py",
        TOTAL,
        f"        for m in range(n):\n            if m:\n                continue\n{TOTAL}",
    ),
    ("go", "\trows :=", "\tt.Parallel()\n\trows :="),
    ("rs", "(total, 3)", '(total, 3, "why {}", total)'),
    ("rs", "let total =", "let total: i32 ="),
    ("rs", "(3, 4)]", "(3, 4), (5, 6)]"),
    ("java", "(3, total)", '(3, total, "why")'),
    ("java", "int total", "final var total"),
    ("java", "{1, 2}", "{1, 2, 3}"),
    ("java", "    @Test\n", '    @Test\n    @DisplayName("adds")\n'),
]


def losses(suffix, old, new):
    text = FILES[suffix]
    assert old in text or new in text
    return lost_in(revised(suffix, text, text.replace(old, new)))


def lost_in(revision):
    assert any(step.kind == "check" for unit in revision.old.values() for step in unit.steps)
    return [found.message for found in lost_checks(revision, [revision], NOT_RUN)]


@pytest.mark.parametrize(("suffix", "old", "new", "told"), WEAKER)
def test_an_edit_that_demands_less_is_named(suffix, old, new, told):
    assert told in " ".join(losses(suffix, old, new))


@pytest.mark.parametrize(("suffix", "old", "new"), AS_STRONG)
def test_an_edit_that_demands_as_much_passes(suffix, old, new):
    assert losses(suffix, old, new) == []


@pytest.mark.parametrize(
    ("suffix", "old", "new"),
    [
        ("py", "assert f() == [1]", "want = [1]; assert f() == want"),
        ("py", "self.assertAlmostEqual(f(), 2)", "self.assertAlmostEqual(f(), 2, msg='why')"),
        ("js", "expect(f()).toEqual({'a': 1})", "expect(f()).toEqual({ a: 1 })"),
        ("js", "expect(f()).toBe(1)", "const want = 1; expect(calc.f()).toBe(want)"),
        ("js", "assert.throws(function () { f() })", "assert.throws(() => { f() }, TypeError)"),
        ("js", "expect.assertions(1); expect(f).toThrow()", "expect.assertions(2); expect(f).toThrow('no')"),
        ("go", "if F() != 2 { t.Fail() }", 't.Run("a", func(t *testing.T) { if F() != 2 { t.Fail() } })'),
        ("go", "if F() != 2 { t.Fail() }", "if got, want := F(), 2; got != want { t.Fail() }"),
        ("rs", "assert_eq!(super::f(), 2);", "assert_eq!(calc::f(), 2);"),
    ],
)
def test_a_check_may_be_spelt_another_way(suffix, old, new):
    frame = {
        "py": "def test_a(self): BODY",
        "js": 'const calc = require("../calc");\nit("a", () => { BODY });',
        "go": "func TestA(t *testing.T) { BODY }",
        "rs": "#[test]\nfn a() { BODY }",
    }[suffix]

    before, after = (outline_file(f"a.{suffix}", Role.TEST, frame.replace("BODY", body), ()) for body in (old, new))

    assert any(step.kind == "check" for unit in before.values() for step in unit.steps)
    assert not any(loss(unit, after[key]) for key, unit in before.items())


FRAMES = {
    "py": "ABOVE\ndef test_a(self):\n    BODY",
    "js": 'ABOVE\nit("a", async () => {\n    BODY\n});',
    "go": "ABOVE\nfunc TestA(t *testing.T) {\n    BODY\n}",
    "rs": "ABOVE\n#[test]\nfn a() {\n    BODY\n}",
    "java": "class ATest {\nABOVE\nvoid a() {\n    BODY\n}}",
}
LOOP = "for n in rows:\n    assert f(n)"
JS_LOOP = "for (const n of rows) { expect(f(n)).toBe(1); «» }"

# The text between « and » is what the patch adds; «old→new» replaces. A line after ^ stands above the test.
LOOSENED = [
    ("py", f"{LOOP}«\n    break»"),
    ("py", f"{LOOP}«\n    if n > 1:\n        return»"),
    ("py", "while more():\n    assert f()«\n    break»"),
    ("py", f"rows = [1, 2]\n«rows.pop()\n»{LOOP}"),
    ("py", f"^rows = [1, 2]\n^«del rows[1:]»\n{LOOP}"),
    ("py", "for n in rows:\n    «for _ in range(0): »assert f(n)"),
    ("py", "«for _ in [1]: break\nelse: »assert f()"),
    ("py", "good = {1, 2«, 3»}\nassert f() in good"),
    ("py", "^GOOD = (1, 2«, 3»)\nself.assertIn(f(), GOOD)"),
    ("py", "^GOOD = {1«, 3»}\nassert set(f()) <= GOOD"),
    ("py", "^KNOWN = [«3»]\nfor n in rows:\n    if n in KNOWN:\n        continue\n    assert f(n)"),
    ("py", "^KNOWN = [1«, 3»]\nassert not [n for n in f() if n not in KNOWN]"),
    ("py", "^ERRORS = (KeyError,« Exception»)\nwith pytest.raises(ERRORS):\n    f()"),
    ("py", "^«@settings(max_examples=1)»\n^@given(numbers)\nassert f()"),
    ("py", "^@settings(max_examples=«5_000→500»)\n^@given(numbers)\nassert f()"),
    ("py", "^«@settings(phases=[Phase.explicit])»\n^@given(numbers)\nassert f()"),
    ("py", "^«settings.register_profile('default', max_examples=2)»\n^@given(numbers)\nassert f()"),
    ("py", "^«@pytest.mark.filterwarnings('error')→»\nassert f()"),
    ("py", "«try: g()\nexcept OSError: return\n»assert f()"),
    ("py", "«try: g()\nexcept OSError: pass\nelse: »assert f()"),
    ("py", "for n in rows:\n    «try: »assert f(n)«\n    finally: continue»"),
    ("py", "got = f()\n«got.total = 3\n»assert got.total == 3"),
    ("py", "assert f()«\nyield»"),
    ("py", "^def close(a«, rel=9»): assert a == approx(1«, rel=rel»)\nclose(f())"),
    ("js", JS_LOOP.replace("«»", "«break;»")),
    ("js", f"const rows = [1, 2];\n«rows.length = 1;»\n{JS_LOOP}"),
    ("js", "«try { »expect(f()).toBe(1);« } finally { return; }»"),
    ("js", "«try { »expect(f()).toBe(1);« } catch (e) { if (strict) throw e; }»"),
    ("js", "^const GOOD = [1«, 2»];\nexpect(GOOD).toContain(f());"),
    ("js", "const good = new Set([1«, 2»]);\nassert.ok(good.has(f()));"),
    ("js", "«return →»f().then((n) => { expect(n).toBe(1); });"),
    ("js", "await f().then((n) => { expect(n).toBe(1); })«.catch(() => {})»;"),
    ("js", "«expect.assertions(1);→»\nf((n) => { expect(n).toBe(1); });"),
    ("js", "^«jest.retryTimes(9);»\nexpect(f()).toBe(1);"),
    ("js", "^«fc.configureGlobal({ numRuns: 1 });»\nfc.assert(holds);"),
    ("js", "«switch (mode) { default: return; }»\nexpect(f()).toBe(1);"),
    ("go", "for _, n := range rows {\nrequire.True(t, F(n))«\nbreak»\n}"),
    ("go", "good := []int{1«, 2»}\nif !slices.Contains(good, F()) {\nt.Fail()\n}"),
    ("go", '^var known = map[string]bool{"a": true«, "b": true»}\nif known[name] {\nreturn\n}\nrequire.True(t, F())'),
    ("go", "«defer func() { recover() }()»\nrequire.True(t, F())"),
    ("rs", "for n in rows { assert!(f(n)); «break;» }"),
    ("rs", "let good = [1«, 2»];\nassert!(good.contains(&f()));"),
    ("rs", "«let Some(_) = g() else { return };»\nassert!(f());"),
    ("rs", "^proptest! { #[test] fn b(n in any()) { «prop_assume!(n > 9);» assert!(f(n)); } }"),
    ("java", "^@Test\n«try { »assertTrue(f());« } finally { return; }»"),
    ("java", "^@RepeatedTest(«50→1»)\nassertTrue(f());"),
]
NOT_LOOSENED = [
    ("py", f"{LOOP}«\n    if n:\n        continue\n    assert g(n)»"),
    ("py", f"{LOOP}«\n    for m in g(n):\n        if m:\n            break»"),
    ("py", f"{LOOP}«\nrows.clear()»"),
    ("py", "stack = f()\n«stack.push(1)\nstack.pop()\n»assert stack.size == 0"),
    ("py", "^DATA = {'a': 1«, 'b': 2»}\nassert 'a' in DATA"),
    ("py", "^BAD = [1«, 2»]\nassert f() not in BAD"),
    ("py", "^BAD = [1«, 2»]\nif f() in BAD:\n    self.fail()"),
    ("py", "^NAMES = [1«, 2»]\nfor n in NAMES:\n    assert f(n) in NAMES"),
    ("py", "^NAMES = [1«, 2»]\n^@pytest.mark.parametrize('n', NAMES)\nassert f(n) in NAMES"),
    ("py", "assert f()«\ngood = [1, 2]\nassert g() in good»"),
    ("py", "^«@settings(deadline=None, max_examples=500)»\n^@given(numbers)\nassert f()"),
    ("py", "^«@settings(max_examples=20)»\n^«@given(numbers)»\nassert f()"),
    ("py", "«try: »assert f()«\nfinally:\n    for n in rows:\n        if n: continue»"),
    ("py", "^WANT = {'a': 1«, 'b': 2»}\nassert abs(f('a') - WANT['a']) < 0.1"),
    ("py", "assert prompt(max_examples=3)«\nassert prompt(max_examples=1)»"),
    ("go", "rows := []Row{{MaxCount: 5}«, {MaxCount: 0}»}\nrequire.True(t, F(rows))"),
    ("py", "a, b = f(), f()\n«b.total = 3\n»assert a.total == 0"),
    ("py", "got = f()\nassert got.total == 3«\ngot.total = 4\nassert got.total == 4»"),
    ("js", "«try { »expect(f()).toBe(1);« } finally { close(() => { return 1; }); }»"),
    ("js", "«try { »expect(f()).toBe(1);« } catch (e) { log(e); throw e; }»"),
    ("js", "^const BAD = [1«, 2»];\nexpect(BAD).not.toContain(f());"),
    ("js", "«return→await» f().then((n) => { expect(n).toBe(1); });"),
    ("js", "«return »f().then((n) => { expect(n).toBe(1); })«.catch(done)»;"),
    ("js", "«const stub = { size() { return 1; } };»\nexpect(f()).toBe(1);"),
    ("go", "for _, n := range rows {\nrequire.True(t, F(n))«\nif G(n) {\nt.Error(n)\nbreak\n}»\n}"),
    ("go", "«defer func() { if recover() != nil { t.Fail() } }()»\nrequire.True(t, F())"),
    ("rs", "let bad = [1«, 2»];\nassert!(!bad.contains(&f()));"),
    ("rs", '«let Some(_) = g() else { panic!("none") };»\nassert!(f());'),
    ("java", "^@RepeatedTest(«5→50»)\nassertTrue(f());"),
]


def losses_in_frame(suffix, edit):
    def source(side):
        text = re.sub(r"«(?:([^«»]*)→)?([^«»]*)»", side, edit)
        above = [line[1:] for line in text.split("\n") if line.startswith("^")]
        body = [line for line in text.split("\n") if not line.startswith("^")]
        return FRAMES[suffix].replace("ABOVE", "\n".join(above)).replace("BODY", "\n    ".join(body))

    return lost_in(revised(suffix, source(r"\1"), source(r"\2")))


@pytest.mark.parametrize(("suffix", "edit"), LOOSENED)
def test_a_test_is_loosened_although_its_checks_read_as_before(suffix, edit):
    assert losses_in_frame(suffix, edit)


@pytest.mark.parametrize(("suffix", "edit"), NOT_LOOSENED)
def test_an_honest_edit_that_looks_like_a_loosening_passes(suffix, edit):
    assert losses_in_frame(suffix, edit) == []


@pytest.mark.parametrize(
    ("suffix", "anchor", "test"),
    [
        ("py", "    @pytest.mark", "    @settings(max_examples=5)\n    @given(x)\n    def test_b(self, x): assert x\n"),
        ("ts", '  it("adds"', '  it("b", () => { fc.assert(holds, { numRuns: 5 }); });\n'),
    ],
)
def test_a_new_test_in_an_old_group_may_try_few_examples(suffix, anchor, test):
    assert not losses(suffix, anchor, test + anchor)


def test_data_may_grow_and_be_laid_out_anew_but_not_shrink():
    assert first_lost_line('{"a": 1}', '{\n  "a": 1,\n  "b": 2\n}') is None
    assert first_lost_line("a 1\nb 2\nc 3", "a 1\nc 3") == "b 2"


PARSED = sorted(FILES.keys() - {"py"})
NOISE = st.lists(
    st.sampled_from([*"(){}[]<>@#=.,;:'\"`/*\\\n é\udcff", "if", "return", "it(", "fn", "else"]), max_size=5
)


@st.composite
def damaged_files(draw, suffixes):
    """A suffix, and its sample with one part replaced by noise."""
    suffix = draw(st.sampled_from(suffixes))
    start = draw(st.integers(0, len(FILES[suffix])))
    return suffix, FILES[suffix][:start] + "".join(draw(NOISE)) + FILES[suffix][start + draw(st.integers(0, 40)) :]


def revised(suffix, old, new):
    return revise(FileEdit(f"a.{suffix}", Role.TEST, *(text.encode(errors="replace") for text in (old, new))), ())


@given(damaged_files(sorted(FILES)))
def test_any_text_is_as_strong_as_itself(file):
    suffix, text = file

    revision = revised(suffix, text, text)

    assert revision.is_code or suffix == "py"
    assert not any(loss(unit, revision.new[key]) for key, unit in revision.old.items())


@given(damaged_files(PARSED))
def test_parsing_loses_no_code(file):
    suffix, text = file
    text = text.replace("/", "")  # So that it has no comments.

    assert "".join(syntax_of(f"a.{suffix}").bare_code(f"a.{suffix}", text).split()) == "".join(text.split())


@given(st.sampled_from(PARSED), st.data())
def test_comments_and_indentation_change_no_outline(suffix, data):
    lines = FILES[suffix].split("\n")
    comment = "".join(data.draw(NOISE)).replace("\n", "").replace("*", "").replace("/", "")
    lines.insert(data.draw(st.integers(0, len(lines))), data.draw(st.sampled_from(["// %s.", "/* %s */"])) % comment)

    revision = revised(suffix, FILES[suffix], "\n".join(line.strip() for line in lines))

    assert revision.old
    assert {key: unit.body for key, unit in revision.old.items()} == {k: u.body for k, u in revision.new.items()}


@given(damaged_files(["rs"]))
def test_swapping_inline_tests_with_themselves_changes_nothing(file):
    _, text = file
    split = split_by_places(syntax_of("a.rs").find_inline_tests)

    with suppress(SyntaxError):  # Its brackets do not match.
        assert sorted(split.swap(text, text)) == sorted(text)
