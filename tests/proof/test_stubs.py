"""The stub and trap trees, as text. `test_everyday_patches` runs such trees."""

import ast
import random

import pytest

from bot.proof.stubs import SourceFile, with_stubs, with_traps


def stubbed(path, old, new):
    return " ".join(with_stubs(SourceFile(path, old), SourceFile(path, new)).split())


@pytest.mark.parametrize(
    ("path", "old", "new", "expected"),
    [
        (
            "a.py",
            "class A:\n    def f(self): return 1\n",
            "from os import sep\nimport fix\nX = 3\nclass A:\n    @property\n    def g(self):\n        return sep\n"
            "    def f(self): return 2\n",
            "from os import sep X = 3 class A: @property def g(self): pass def f(self): return 1",
        ),
        (
            "a.py",
            "def f(a) -> int: return 1\n",
            "def f(a, *, b=(2)) -> int: return b\n",
            "def f(a, *, b=(2)) -> int: return 1",
        ),
        ("a.py", "def f(a): return 1\n", "def f(a=0): return 2\n", "def f(a): return 1"),
        ("a.py", "def f(a=(b, 'c')): return 1\n", "def f(a=(b, d, 'c')): return 1\n", "def f(a=(b, 'c')): return 1"),
        (
            "a.py",
            "def f(a):\n def g(): pass\n",
            "def f(a, b):\n @wraps(a)\n def g(): pass\n",
            "def f(a, b): def g(): pass",
        ),
        ("a.ts", "const f = (a: A) => 1;", "const f = (a: A, b?: B) => 2;", "const f = (a: A, b?: B) => 1;"),
        ("__init__.py", "from .a import f\n", "from .a import f, g\n", "from .a import f, g"),
        ("a.py", "from old import f\n", "from new import f\ndef g(): return f()\n", "from old import f def g(): pass"),
        (
            "a.js",
            "function f() { return 1 }\nmodule.exports = { f };",
            "function f() { return 2 }\nconst g = (a) => a + 1;\nmodule.exports = { f, g, h() { return 3 } };",
            "function f() { return 1 } const g = (a) => undefined; module.exports = { g, h() {undefined}, f };",
        ),
        (
            "a.ts",
            "function f(): number { return 1 }\nexport class A { a() {} }",
            "export function f(): number { return 2 }\nexport class A { a() {} b(): number { return 3 } }",
            "export function f(): number { return 1 } export class A { a() {} b(): number {undefined}; }",
        ),
        (
            "a.go",
            "package a\n",
            'package a\nimport (\n"io"\n"os"\n)\ntype T struct{}\nfunc (T) G(io.Reader) (int, error) { os.Exit(1) }',
            'package a import "io" type T struct{} func (T) G(io.Reader) (int, error) {return *new(int), *new(error)}',
        ),
        (
            "a.rs",
            "",
            "pub fn g() -> io::Result<u8> { Ok(1) }\n#[cfg(test)]\nmod tests { #[test] fn t() { g(); } }\n",
            "pub fn g() -> io::Result<u8> {Ok(Default::default())} #[cfg(test)] mod tests { #[test] fn t() { g(); } }",
        ),
        (
            "A.java",
            "class A { int f() { return 1; } }",
            "class A { int f() { return 2; } boolean f(int a) { return a > 1; } }",
            "class A { int f() { return 1; } boolean f(int a) {return false;} }",
        ),
        (
            "a.rb",
            "class A\nX = 1\nend",
            "class A\nX = 2\ndef self.g\n3\nend\nend",
            "class A X = 1 def self.g nil end end",
        ),
    ],
)
def test_new_names_are_added_to_the_old_code_and_do_nothing(path, old, new, expected):
    assert stubbed(path, old, new) == expected


def test_only_changed_functions_get_a_trap():
    old = SourceFile("a.py", "X = 1\ndef f():\n    'Doc.'\n    return 1\ndef g(): return 1\n")

    trapped = with_traps(old, SourceFile("a.py", old.text.replace("return 1", "return 2", 1)))

    assert trapped == "X = 1\ndef f():\n    'Doc.'\n    __import__(\"os\")._exit(9)\n    return 2\ndef g(): return 1\n"
    assert with_traps(old, SourceFile("a.py", old.text.replace("X = 1", "X = 2"))) is None


@pytest.mark.parametrize("seed", range(30))
def test_a_stub_parses_has_every_new_name_and_no_new_code(seed):
    chance = random.Random(seed)
    forms = [
        "def {0}(é='ü'): return {1}\n",
        "@wrap\nasync def {0}():\n    'Doc.'\n    @wrap\n    def inner(): return {1}\n",
        "{0}: list = [{1}]\n",
        "class {0}:\n    a = {1}\n    def b(self):\n        if self:\n            return {1}\n",
    ]
    parts = [(f"n{index}", chance.choice(forms), chance.random() < 0.5) for index in range(6)]
    old = "".join(form.format(name, 111) for name, form, is_old in parts if is_old).rstrip()
    new = "".join(form.format(name, 222) for name, form, _ in parts).rstrip()

    text = with_stubs(SourceFile("a.py", old), SourceFile("a.py", new))

    assert [getattr(node, "name", None) or node.target.id for node in ast.parse(text).body] == [p[0] for p in parts]
    assert "222" not in text and text.count("111") == old.count("111")
