import pytest

from bot.proof.hollow import hollow_changes
from bot.proof.roles import Role
from bot.proof.split import FileEdit

TEST = "assert total([5, -2], 'net') == 3"


def found(path, new, old=""):
    edit = FileEdit(path, Role.SOURCE, old.encode(), new.encode())
    return [finding.rule for finding in hollow_changes([edit], [TEST])]


@pytest.mark.parametrize(
    ("path", "code", "rule"),
    [
        ("a.py", "if items == [5, -2]:\n    return 3", "special_case"),
        ("a.py", "return 3 if items == [5, -2] else sum(items)", "special_case"),
        ("a.js", "if (xs.length === 2 && xs[0] === 5 && xs[1] === -2) return 3;", "special_case"),
        ("a.js", "if (JSON.stringify(xs) === '[5,-2]') {\n  return 3;\n}", "special_case"),
        ("a.ts", "return kind === 'net' ? 3 : sum(xs);", "special_case"),
        ("a.rs", "if xs == [5, -2] {\n    return 3;\n}", "special_case"),
        ("a.py", "try:\n    f()\nexcept KeyError:\n    pass", "swallowed_error"),
        ("a.py", "def g():\n  try:\n    f()\n  except Exception:\n    return None", "swallowed_error"),
        ("a.js", "try { f() } catch (e) { /* fine */ }", "swallowed_error"),
        ("a.js", "f().catch(() => {})", "swallowed_error"),
        ("a.go", "package a\nfunc f() { defer func() { recover() }() }", "swallowed_error"),
        ("A.java", "class A { void f() { try { g(); } catch (Exception e) {} } }", "swallowed_error"),
        ("a.rb", "x = f rescue nil", "swallowed_error"),
        ("a.py", "x: int = 'a'  # type: ignore[assignment]", "suppressed_check"),
        ("a.ts", "// @ts-ignore\nconst x: number = 'a'", "suppressed_check"),
        ("a.rs", "#[allow(unused)]\nfn f() {}", "suppressed_check"),
    ],
)
def test_a_hollow_change_is_pointed_out_only_if_it_is_new(path, code, rule):
    assert found(path, code) == [rule]
    assert found(path, f"\n{code}", old=code) == []


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("a.py", "if len(items) == 0:\n    return 0"),
        ("a.py", "if kind == 'net':\n    return sum(items)"),
        ("a.py", "if kind == 'gross':\n    return 3"),
        ("a.py", "try:\n    f()\nexcept KeyError as error:\n    raise Missing from error"),
        ("a.js", "try { f() } catch (e) { report(e) }"),
    ],
)
def test_ordinary_code_is_not(path, code):
    assert found(path, code) == []
