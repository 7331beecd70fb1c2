"""Edits to the assertions of ava and tape."""

import pytest

from bot.proof.revision import outline_file
from bot.proof.roles import Role
from bot.syntax.weakening import loss

TEST = """\
test("adds", async (t) => {
  t.is(add(1, 2), 3);
  t.deepEqual(parse("a"), { a: 1, b: 2 });
  t.true(isOdd(1));
  t.notThrows(() => parse(""));
  await t.throwsAsync(load("x"), { message: "gone" });
  t.test("inner", function (st) {
    st.equal(add(2, 2), 4, "sums");
    st.error(check());
    st.end();
  });
});
"""


def losses(old, new):
    assert old in TEST
    before, after = (outline_file("test/a.js", Role.TEST, text, ()) for text in (TEST, TEST.replace(old, new)))
    return [found for key, unit in before.items() if (found := loss(unit, after[key]))]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("t.is(add(1, 2), 3)", "t.pass()"),
        ("t.is(add(1, 2), 3)", "t.truthy(add(1, 2))"),
        ("t.is(add(1, 2), 3)", "t.not(add(1, 2), 4)"),
        ("t.is(add(1, 2), 3)", "t.is(3, 3)"),
        ("t.is(", "t.is.skip("),
        ("t.is(", "t.log("),
        ("  t.is(", "  t.pass(); return; t.is("),
        ("t.deepEqual(", "t.like("),
        ("t.deepEqual(", "t.deepLooseEqual("),
        ("t.true(", "t.truthy("),
        ('t.notThrows(() => parse(""));', ""),
        (', { message: "gone" }', ""),
        ("st.equal(", "st.looseEqual("),
        ('st.equal(add(2, 2), 4, "sums")', 'st.ok(add(2, 2), "sums")'),
        ('st.equal(add(2, 2), 4, "sums")', 'st.skip("sums")'),
        ('"sums"', '"sums", { todo: true }'),
        ("st.error(check());", "check();"),
        ('"inner", ', '"inner", { skip: true }, '),
        ('test("adds', 'test.skip("adds'),
        ('test("adds', 'test.failing("adds'),
        ('test("adds', 'test.serial.failing("adds'),
    ],
)
def test_an_edit_that_demands_less_is_found(old, new):
    assert losses(old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('test("adds', 'test.serial("adds'),
        ("  t.true(", "  t.log(1);\n  t.is(add(0, 0), 0);\n  t.true("),
        ("3);", '3, "one and two");'),
        ('"sums"', '"adds up"'),
        ("t.is(", "t.deepEqual("),
        ("st.equal(", "st.strictEqual("),
    ],
)
def test_an_edit_that_demands_as_much_passes(old, new):
    assert not losses(old, new)
