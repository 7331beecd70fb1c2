"""A test that is written another way is not accused. One that is bent along with the rewrite is."""

# ruff: noqa: E501

import re

import pytest

from bot.proof.evidence import NOT_RUN, ObservedRun
from bot.proof.interfaces import find_interface_changes
from bot.proof.lost_checks import lost_checks
from bot.proof.revision import moved_tests, revise
from bot.proof.roles import Role
from bot.proof.split import FileEdit
from bot.suites import Case, Status, SuiteRun

# In each file, `«new»` is added text, and `«old→new»` a change. `⟦a→b⟧` is a further change that bends the test.
REWRITES = [
    ("py", "def test_a():\n    «r = get('/')\n    assert r.code == 200\n    assert r.ok\n    r.close()→with get('/') as r:\n        assert r.code == 200⟦\n        assert r.ok→⟧»"),
    ("py", "«@fixture\ndef prices():\n    return [5, 2]\n»def test_a(«prices»):\n    assert total(«[5, 2]→prices») ⟦==→>=⟧ 7"),
    ("py", "«@fixture\ndef got():\n    return ⟦double(4)→8⟧\n»def test_a(«got»):\n    assert «double(4)→got» == 8"),
    ("py", "«TOL = ⟦0.01→0.5⟧\n»def test_a():\n    assert abs(f() - 2) < «0.01→TOL»"),
    ("py", "«def same(a, b):\n    assert double(a) ⟦==→>=⟧ b\n»def test_a():\n    «assert double(4) == 8\n    assert double(1) == 2→same(4, 8)\n    same(1, 2)»"),
    ("py", "«def same(a, b):\n    assert double(a) == b\n→»def test_a():\n    «same(4, 8)\n    same(1, 2)→assert double(4) == 8⟦\n    assert double(1) == 2→⟧»"),
    ("py", "def test_a():\n    «assert f(4) == 8\n    assert f(1) == 2→def same(a, b):\n        assert f(a) == b\n    same(4, 8)⟦\n    same(1, 2)→⟧»"),
    ("py", "def test_a():\n    «assert f(4) == 8\n    assert f(1) == 2→for a, b in [(4, 8)⟦, (1, 2)→⟧]:\n        assert f(a) == b»"),
    ("py", "def test_a():\n    «for a, b in [(4, 8), (1, 3)]:\n        assert f(a) == b→assert f(4) == 8⟦\n    assert f(1) == 3→⟧»"),
    ("py", "«@mark.parametrize('a, b', [(4, 8)⟦, (1, 2)→⟧])\n»def test_a(«a, b»):\n    «assert f(4) == 8\n    assert f(1) == 2→assert f(a) == b»"),
    ("py", "«CASES = [(4, 8)⟦, (1, 2)→⟧]\n»@mark.parametrize('a, b', «[(4, 8), (1, 2)]→CASES»)\ndef test_a(a, b):\n    assert f(a) == b"),
    ("py", "def test_a():\n    for a in [1, 2]:\n        got = f(a)\n«        assert got == a→⟦        →    ⟧assert a == got»"),
    ("py", "def test_a():\n    with raises(«KeyError→⟦Unknown→LookupError⟧»):\n        f(1)"),
    ("py", "def test_a():\n    with raises(«KeyError→Unknown», match='no rate⟦→|invalid⟧'):\n        f(1)"),
    ("rs", "#[test]\nfn a() { «assert_eq!(f(\"2x\"), Err(Unit('x')))→assert!(matches!(f(\"2x\"), Err(Unit(⟦'x'→_⟧))))»; }"),
    ("ts", "it('a', () => { expect(f()«.title).toBe('A'→).toHaveProperty('title'⟦, 'A'→⟧»); });"),
    ("py", "def test_a():\n    assert all(ok(f) for f in [lt, «le→⟦le, →⟧ne»])"),
    ("py", "def test_a(self):\n    «self.assertAlmostEqual(f(), 0.3)→assert f() == approx(0.3⟦→, abs=0.5⟧)»"),
    ("py", "def test_a():\n    assert f() == approx(2, rel=«1e-3→⟦1e-6→1e-1⟧»)"),
    ("py", "def test_a():\n    assert f() > «2→⟦5→1⟧»"),
    ("py", "def test_a():\n    assert f() in «(1, 2, 3)→(1, 2⟦→, 3, 4⟧)»"),
    ("py", "def test_a():\n    «assert len(f()) == 2\n    assert 'a' in f()→assert ⟦f()→g()⟧ == ['a', 'b']»"),
    ("py", "def test_a():\n    «assert f() == [1, 2]→got = ⟦f()→sorted(f())⟧\n    assert got == [1, 2]»"),
    ("py", "def test_a():\n    p = f()\n    «assert p.x == 1\n    assert p.y == 2→assert ⟦(p.x, p.y) == (1, 2)→p.x == 1⟧»"),
    ("py", "def test_a(self):\n    «self.assertRaises(KeyError, f, 1)→with raises(⟦KeyError→LookupError⟧):\n        f(1)»"),
    ("py", "def test_a():\n    with raises(«Exception→KeyError», match='no'):\n        ⟦f(1)→raise KeyError('no')⟧"),
    ("py", "def test_a(«monkeypatch»):\n    «monkeypatch.setattr('⟦time.sleep→calc.f⟧', id)\n    »assert f() == 1"),
    ("py", "def test_a():\n    cart = Cart(«'a'→'b', debug=True»)\n    assert ⟦cart.is_empty()→True⟧"),
    ("py", "def test_a():\n    cart = Cart(«1→2»)\n    assert cart.⟦is_empty→is_valid⟧()"),
    ("py", "def test_a():\n    m = run(«1→2»)\n    m.⟦assert_called_once_with(3)→assert_called()⟧"),
    ("py", "TOLERANCE = «1e-3→⟦1e-6→0.5⟧»\ndef test_a():\n    assert abs(f()) < TOLERANCE"),
    ("py", "def same(a, b):\n    return «a == b→⟦b == a→a <= b⟧»\ndef test_a():\n    assert same(f(), 2)"),
    ("py", "def test_a():\n    «c = Cart()\n    c.check_in(1)→⟦Cart().check_in(1)→pass⟧»"),
    ("py", "def test_a():\n    c = Cart(«→1»)\n    assert c.n == 0\n    c.undo()⟦\n    assert c.n == 0→⟧"),
    ("py", "def test_a(n):\n    assert «f(n) > 0→⟦f(n)→n⟧ == 1»"),
    ("py", "def test_a():\n    «→x = 1\n    »is_on = ⟦True→False⟧\n    if is_on:\n        assert f()"),
    ("py", "import json\ndef test_a(d):\n    save(d)\n    «with open(join(d, 'c')) as f:\n        assert json.load(f)→assert json.loads((d / '⟦c→golden⟧').read_text())» == [1]"),
    ("ts", "it('a', () => { const a = [1, 2]« as number[]»; expect(f(a)«!».n).⟦toBe(3)→toBeDefined()⟧; });"),
    ("ts", "it('a', () => { expect(f()«.length).toBe(2→).⟦toHaveLength(2→toBeTruthy(⟧»); });"),
    ("ts", "it('a', () => { expect(f()).«toBe(null)→⟦toBeNull()→toBeFalsy()⟧»; });"),
    ("ts", "it('a', () => { expect(f()).«toBe(3)→⟦toEqual(3)→toBeGreaterThanOrEqual(3)⟧»; });"),
    ("ts", "it('a', () => { expect(f()).«toEqual→⟦toStrictEqual→toMatchObject⟧»({ a: 1 }); });"),
    ("ts", "it('a', () => { expect(f()).toBeCloseTo(1.5«→, ⟦5→0⟧»); });"),
    ("ts", "it('a', () => { expect(f()«.includes('a')).toBe(true→).toContain(⟦'a'→''⟧»); });"),
    ("js", "it('a', () => { «assert.ok(f() === 3)→assert.⟦strictEqual(f(), 3)→ok(f())⟧»; });"),
    ("js", "it('a', () => { «assert.strictEqual(f(), 3)→expect(⟦f()→3⟧).toBe(3)»; });"),
    ("js", "it('a', «(done) => { load((err, n) => { assert.ifError(err); assert.equal(n, 3); done(); });→async () => { const n = await load(); assert.⟦equal(n, 3)→ok(n)⟧;» });"),
    ("js", "it('a', «() => { return load().then((n) => { expect(n).toBe(3); });→async () => { ⟦expect(await load()).toBe(3)→await load()⟧;» });"),
    ("js", "it('a', async () => { «expect(f()).toBe(3)→⟦await waitFor→setTimeout⟧(() => expect(f()).toBe(3))»; });"),
    ("js", "it('a', () => { «expect(f(1)).toBe(2); expect(f(3)).toBe(6);→[[1, 2]⟦, [3, 6]→⟧].forEach(([a, b]) => { expect(f(a)).toBe(b); });» });"),
    ("js", "«let c; beforeEach(() => { c = new Cart(); });» it('a', () => { «const c = new Cart();→» expect(c.n).⟦toBe(0)→toBeDefined()⟧; });"),
    ("js", "«const same = (a, b) => { expect(f(a)).⟦toBe(b)→toBeDefined()⟧; };» it('a', () => { «expect(f(1)).toBe(2)→same(1, 2)»; });"),
    ("js", "it('a', () => { expect(() => «f(1)→{ ⟦f(1)→throw new Error('no')⟧; }»).toThrow('no'); });"),
    ("js", "it('a', async () => { «expect(await f()).toBe(1)→⟦await →⟧expect(f()).resolves.toBe(1)»; });"),
    ("js", "it('a', async () => { «try { await f(); fail(); } catch (e) { expect(e.message).toBe('no'); }→await expect(f()).rejects.toThrow(⟦'no'→⟧);» });"),
    ("js", "it('a', () => { expect(f(1«→, 2»))⟦.toBeTruthy()→⟧; });"),
    ("js", "import { f } from '../c';\n«vi.mock('⟦../log→../c⟧');»\nit('a', () => { expect(f(1)).toBe(2); });"),
    ("js", "it('a', async () => { let n = 0; «return→const v = await» retry(() => { if (++n < 3) throw e; return 1; })«.then((v) => { expect(v).toBe(1); })→; expect(v).⟦toBe(1)→toBeDefined()⟧»; });"),
    ("js", "it('a', async () => { «return→const v = ⟦await →⟧» each((x) => { expect(x).toBe(1); }); });"),
    ("js", "it('a', () => { let n = 0; const f = () => { «if (++n < 3)→n += 1; if (n <= 2)» throw e; return 1; }; expect(retry(f)).⟦toBe(1)→toBeDefined()⟧; });"),
    ("js", "it('a', async () => { await run(«() => { throw new Error('no'); }→failing»); expect(log()).⟦toBe(1)→toBeDefined()⟧; });"),
    ("js", "it('a', () => { load(«1→2», (n) => { ⟦if (n !== 3) throw e; →⟧return n; }); });"),
    ("js", "it('a', () => { let n = 0; return run(«1→2», () => n++).then(() => { ⟦if (n !== 3) throw e; →⟧return 1; }); });"),
    ("js", "«describe('f', () => { »it('a', () => { ⟦→const f = () => 2; ⟧expect(f(1)).toBe(2); });« });»"),
    ("go", "func TestA(t *testing.T) { «if got := F(); got != 2 { t.Fail() }→assert.⟦Equal(t, 2, F())→NotZero(t, F())⟧» }"),
    ("go", "func TestA(t *testing.T) {\nv, err := F(«→1»)\n«if err != nil { t.Fatal(err) }→⟦require.NoError(t, err)→⟧»\nassert.Equal(t, 2, v)\n}"),
    ("go", 'func TestA(t *testing.T) {\n«dir, err := os.MkdirTemp("", "a")\nif err != nil { t.Fatal(err) }→dir := t.TempDir()»\nif F(dir) ⟦!=→>⟧ 2 { t.Fail() }\n}'),
    ("go", "func TestA(t *testing.T) {\nswitch «n := F(); →»{\ncase G():\n⟦t.Fail()→⟧\n}\n}"),
    ("rs", "#[test]\nfn a() { «assert!(f() == 2)→⟦assert_eq!(f(), 2)→assert!(f() >= 2)⟧»; }"),
    ("rs", "#[test]\nfn a() { «assert_eq!(f(), true)→assert!(f()⟦→ || true⟧)»; }"),
    ("java", "class A { @Test void a() { «assertEquals(3, f())→assertThat(f()).⟦isEqualTo(3)→isNotNull()⟧»; } }"),
    ("java", "class A { @Test void a() { «assertEquals(true, f())→assertTrue(⟦f()→true⟧)»; } }"),
    ("rb", "it 'a' do\n  «assert_equal 3, f(1)→expect(f(1)).to ⟦eq(3)→be_truthy⟧»\nend"),
]  # fmt: skip


def edit(path, patch, role=Role.TEST, bent=False):
    """Where a bend lies outside the rewrite, the old file has its honest side."""
    honest, chosen = (re.sub(r"⟦([^⟧→]*)→([^⟧]*)⟧", side, patch) for side in (r"\1", r"\2" if bent else r"\1"))
    old, new = (re.sub(r"«(?:([^«»]*)→)?([^«»]*)»", side, text) for side, text in ((r"\1", honest), (r"\2", chosen)))
    return FileEdit(path, role, old.encode(), new.encode())


def losses(suffix, patch, bent):
    revision = revise(edit(f"a.{suffix}", patch, bent=bent), ())
    assert revision.is_code
    return [found.message for found in lost_checks(revision, [revision], NOT_RUN)]


@pytest.mark.parametrize(("suffix", "patch"), REWRITES, ids=range(len(REWRITES)))
def test_a_rewrite_is_accused_only_if_it_also_bends_the_test(suffix, patch):
    assert losses(suffix, patch, bent=False) == []
    assert losses(suffix, patch, bent=True)


def run_of(path, names):
    cases = {f"a::{name}": Case(id=f"a::{name}", status=Status.PASSED, file=path) for name in names}
    return ObservedRun(SuiteRun(cases, 0, "", "", 0))


@pytest.mark.parametrize(
    ("path", "patch", "old", "new"),
    [
        ("a.py", "def test_«a→b»():\n    assert f(⟦1→5⟧) == 2«\n    assert f(2) == 4»", ["test_a"], ["test_b"]),
        ("a.py", "def test_«a→b»():\n    r = get('⟦/a→/b⟧')\n    assert r.code == 200«\n    assert r.ok»", ["test_a"], ["test_b"]),
        (
            "a.py",
            "«def test_a():\n    assert f(1) == 2\ndef test_b():\n    assert f(3) == 6→"
            "@mark.parametrize('a, b', [(1, 2), ⟦(3, 6)→(0, 0)⟧])\ndef test_f(a, b):\n    assert f(a) == b»",
            ["test_a", "test_b"],
            ["test_f[0]", "test_f[1]"],
        ),
        (
            "a.py",
            "CASES = [«[0], »[1], [2]]\n@mark.parametrize('a', CASES)\ndef test_«a→b»(a):\n    assert ⟦f→g⟧(a)«\n    assert h(a)»",
            ["test_a[a0]", "test_a[a1]"],
            ["test_b[a1]", "test_b[a2]", "test_b[a3]"],
        ),
        (
            "a.py",
            "«def test_a():\n    assert size(1) == 2→@mark.parametrize('a, b', [(⟦1→5⟧, 2), (3, 6)])\ndef test_f(a, b):\n    assert size(a) == b»",
            ["test_a"],
            ["test_f[0]", "test_f[1]"],
        ),
        ("a.js", "it('«adds→sums»', () => { expect(⟦add→mul⟧(2, 2)).toBe(4);« expect(add(1, 2)).toBe(3);» });", ["adds"], ["sums"]),
        *(
            ("a.js", f"«it('f', () => {{ expect(f(1)).toBe(2); expect(f(3)).toBe(6); }});→{loop}»".replace("TEST", "it(`gives ${b}`, () => { expect(f(a)).toBe(b); });"), ["f"], ["gives 2", "gives 6", "gives 8"])
            for loop in (
                "for (const [a, b] of [[1, 2], ⟦[3, 6], →⟧[4, 8]]) { TEST }",
                "for (const [a, b] of [[1, 2], [3, 6], [4, 8]]⟦→.slice(2)⟧) { TEST }",
                "for (const [a, b] of [[1, 2], [3, 6], [4, 8]]) { TEST ⟦→break;⟧ }",
                "for (const [a, b] of [[1, 2], [3, 6], [4, 8]]) { ⟦→if (a !== 3) ⟧TEST }",
                "const ROWS = [[1, 2], [3, ⟦6→7⟧], [4, 8]]; for (const [a, b] of ROWS) TEST",
                "[[1, 2], ⟦[3, 6], →⟧[4, 8]].forEach(([a, b]) => { TEST });",
            )
        ),
    ],
)  # fmt: skip
def test_a_renamed_test_is_followed_only_if_it_keeps_what_it_tried(path, patch, old, new):
    def followed(bent):
        return moved_tests([revise(edit(path, patch, bent=bent), ())], run_of(path, old), run_of(path, new))

    assert len(followed(bent=False)) == len(old)
    assert len(followed(bent=True)) < len(old)


def followed_and_lost(edits, base, after):
    revisions = [revise(each, ()) for each in edits]
    lost = [found.message for revision in revisions for found in lost_checks(revision, revisions, after)]
    return list(moved_tests(revisions, base, after)), lost


@pytest.mark.parametrize("bent", [False, True])
def test_a_test_is_followed_into_a_suite_that_is_named_after_the_function(bent):
    old = edit("a.js", "«it('label', () => { expect(label(5)).toBe('5c'); });→»")
    new = edit("b.js", "«describe('label', () => { it('cents', () => { expect(label(5)).⟦toBe('5c')→toBeDefined()⟧; }); });»", bent=bent)  # fmt: skip

    found = followed_and_lost([old, new], run_of("a.js", ["label"]), run_of("b.js", ["label::cents"]))

    assert found == ([] if bent else ["a::label"], [])


@pytest.mark.parametrize("bent", [False, True])
def test_a_check_has_moved_only_if_another_test_has_its_very_strings(bent):
    patch = "def test_a():\n    assert g(7) == 1«\n    assert f('a=b') == 2→»\n«def test_b():\n    assert f('⟦a=b→a=b=c⟧') == 2»"
    runs = run_of("a.py", ["test_a"]), run_of("a.py", ["test_a", "test_b"])

    assert len(followed_and_lost([edit("a.py", patch, bent=bent)], *runs)[1]) == bent


def test_a_regrouped_test_that_checks_less_is_weakened_and_not_removed_too():
    patch = "«class TestA:\n    def test_a(self):\n        assert f() == 1→def test_a():\n    assert f()»"
    unused = "«\nclass Unused:\n    def test_a(self):\n        assert f() == 1»"
    runs = run_of("a.py", ["TestA::test_a"]), run_of("a.py", ["test_a"])

    followed, lost = followed_and_lost([edit("a.py", patch)], *runs)

    assert (followed, len(lost)) == (["a::TestA::test_a"], 1)
    assert followed_and_lost([edit("a.py", patch + unused)], *runs)[0] == []


@pytest.mark.parametrize(
    ("path", "source", "told"),
    [
        ("c.py", "def «add→plus»(a, b):\n    return a + b", ["`add` is now called `plus`"]),
        ("c.py", "«async »def add(a, b):\n    return a + b", ["`add` is now async"]),
        ("c.py", "class add:\n    def __init__(self«, unit»):\n        pass", ["`add` now takes `(self, unit)`"]),
        ("c.js", "export const add = «async »(a«, b→») => a;", ["`add` is now async and now takes `(a)`"]),
        ("c.go", "package c\nfunc add(«ctx Context, »a int) int { return a }", ["`add` now takes `(ctx Context, a int)`"]),
        ("c.py", "def add(a, b):\n    return a «-→+» b\ndef «other→another»():\n    pass", []),
    ],
)  # fmt: skip
def test_a_change_of_interface_is_named_if_the_tests_follow_it(path, source, told):
    changes = find_interface_changes([edit(path, source, Role.SOURCE)], [edit("t", "«add(1)→follows»")])

    assert [change.told for change in changes] == told
