"""Which edits to an old test demand less of the code, by syntax alone."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.proof.revision import outline_file
from bot.proof.roles import Role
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
    ("py", TOTAL, f"        monkeypatch.setattr('calc.add', max)\n{TOTAL}", "stand-in"),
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
    ("py", "in CASES", "in CASES[:1]", "something else"),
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
    ("ts", "describe(", 'jest.mock("../calc");\ndescribe(', "stand-in"),
    ("ts", 'import { add } from "../calc";', "const add = (a, b) => a + b;", "something else"),
    ("ts", "    reset();\n", "", "no longer runs"),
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
    before, after = (outline_file(f"a.{suffix}", Role.TEST, t, ()) for t in (text, text.replace(old, new)))
    return [found.message for key, unit in before.items() if (found := loss(unit, after[key]))]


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
    ("py", "^«@settings(max_examples=1)»\n^def test_data_may_grow_and_be_laid_out_anew_but_not_shrink():
    assert first_lost_line('{"a": 1}', '{\n  "a": 1,\n  "b": 2\n}') is None
    assert first_lost_line("a 1\nb 2\nc 3", "a 1\nc 3") == "b 2"
