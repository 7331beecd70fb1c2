"""A patch must be whole: its files parse, and it removes no name that is still used."""

import pytest

from bot.proof.integrity import name_findings, new_syntax_error, syntax_findings
from tests.support.ecosystems import ECOSYSTEMS, NODE_MODULES
from tests.support.programs import require
from tests.support.projects import CALC, FIXED, NEW_TEST, make_repository
from tests.support.proofs import open_project

CONFLICT = b"<<<<<<< HEAD\na = 1\n=======\na = 2\n>>>>>>> main\n"


def no_tool(path, content):
    return None


@pytest.mark.parametrize(
    ("path", "content", "line"),
    [
        ("a.py", b"x = 1\ny = f(\n", 2),
        ("a.py", b"if x:\ny = 1\n", 2),
        ("a.py", CONFLICT, 1),
        ("a.js", CONFLICT, 1),
        ("a.ts", b"let a = ')';\nfunction f() {\n  g();\n", 2),
        ("a.go", b"package a\nfunc f() {}\n}\n", 3),
        ("a.rs", b"fn f() {\n    g(1;\n}\n", 2),
        ("A.java", b"class A {\n  void f() {}\n", 1),
        ("a.rb", b"x = 1\nf(1\n", 2),
        ("a.json", b'{\n"a": 1,}', 2),
        ("pom.xml", b"<a>\n</b>", 2),
    ],
)
def test_without_a_tool_what_no_newer_syntax_explains_is_an_error(path, content, line):
    assert new_syntax_error(path, None, content, no_tool).startswith(f"line {line}: ")
    assert new_syntax_error(path, content, content + b"\n", no_tool) is None


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("a.py", b"lazy import json\ntype A[T] = f'{x['a']}'\n"),
        ("a.pyx", b"cdef int f(\n"),
        ("a.js", b"const a = b |> f(%, ':)');\n"),
        ("a.rs", b"fn f() { let a = new syntax '('; }\n"),
        ("a.kt", b"fun f( {\n"),
        ("a.sh", b"case a in a) b;; esac\n"),
    ],
)
def test_without_a_tool_unknown_syntax_is_no_error(path, content):
    assert new_syntax_error(path, None, content, no_tool) is None


def test_the_projects_tool_has_the_last_word():
    assert new_syntax_error("a.py", b"a", b"f(", lambda path, content: "") is None
    assert new_syntax_error("a.py", b"a", b"a b", lambda path, content: "no" * (content != b"a")) == "no"


def test_a_tool_that_refuses_the_old_file_too_is_not_believed():
    assert new_syntax_error("a.py", b"a", b"a b", lambda path, content: "no") is None


@pytest.mark.parametrize("path", ["a.py", "a.js", "a.tsx", "a.rb", "a.yml"])
def test_no_tool_is_run_for_a_file_that_parses(path):
    assert new_syntax_error(path, b"", b"a = 1\n", lambda path, content: pytest.fail("A tool was run.")) is None


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    files = CALC | {
        "tax.py": "def vat(a):\n    return a / 5\n\n\ndef net(a):\n    return a - vat(a)\n",
        "invoice.py": "from tax import net, vat\n",
    }
    with open_project(make_repository(tmp_path_factory.mktemp("shop"), files)) as project:
        yield project


def messages(project, files):
    prover = project.prover
    findings = syntax_findings(prover.executor, prover.is_test_side, project.base, project.tree(files))
    return [finding.message for finding in findings]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("program", "path", "content"),
    [
        ("python3", "it's.py", "a = 1\nreturn a\n"),
        ("python3", "a.pyi", "a: int\ndef f() int: ...\n"),
        ("node", "a.js", "const a = 1;\nconst b = = 2;\n"),
        ("node", "a.js", "const a = 1;\nconst a = 2;\n"),
        ("node", "a.mjs", "import a from 'a';\nexport function f() { await a(); }\n"),
        ("gofmt", "a.go", "package a\nfunc f() { a := }\n"),
        ("rustfmt", "a.rs", "mod other;\nfn f() { let a = 1 let b = 2; }\n"),
        ("ruby", "a.rb", "def f\n  a = 1\n"),
        ("bash", "a.sh", "a=1\nif a; fi\n"),
        ("bash", "bin/run", "#!/usr/bin/env bash\nif a; fi\n"),
    ],
)
def test_the_toolchain_confirms_an_error(shop, program, path, content):
    require(program)

    [message] = messages(shop, {path: content})

    assert message.startswith(f"`{path}` does not parse: line 2: ")


@pytest.mark.slow
def test_test_data_templates_and_code_that_no_tool_here_reads_may_be_broken(shop):
    files = {
        "tests/data/a.py": "f(",
        "tests/expected.json": "{",
        "templates/a.py": "import {{ name }}",
        "a.jsx": "const a = <b>{c |> d}</b>;",
        "a.sh": "#!/bin/zsh\nif a; fi\n",
    }

    assert messages(shop, files) == []


def test_one_finding_names_every_file_that_uses_a_name_except_test_data(shop):
    users = dict.fromkeys(["report.py", "tests/data/old.py"], "import tax\n\ntax.vat(1)\n")
    tree = shop.tree(users, {"tax.py": "def net(a):\n    return a\n"})

    [finding] = name_findings(shop.workspace, shop.prover.is_test_side, shop.base, tree)

    assert finding.message.endswith("`invoice.py` still uses it on line 1. So does `report.py`.")


@pytest.mark.slow
def test_typescript_is_read_by_the_projects_own_compiler(tmp_path):
    checkout = ECOSYSTEMS["vitest"].create(tmp_path)
    (checkout / "node_modules/esbuild").symlink_to(NODE_MODULES / "esbuild")
    files = {"a.ts": "let a: number;\nlet b: = 1;\n", "b.ts": "export type * from './a';\ninterface A<in out T> {}\n"}

    with open_project(checkout) as project:
        [message] = messages(project, files)

    assert message.startswith("`a.ts` does not parse: line 2: ")


@pytest.mark.slow
@pytest.mark.usefixtures("fewer_runs")
@pytest.mark.parametrize(
    ("change", "verdict", "reason"),
    [
        ({"invoice.py": "def total(:\n"}, "failed", "`invoice.py` does not parse: line 1: "),
        (
            {"tax.py": "def net(a):\n    return a\n"},
            "failed",
            "The patch removes `vat` from `tax.py`, but `invoice.py` still uses it on line 1.",
        ),
        ({"tax.py": "# ... rest unchanged ...\n"}, "failed", "The patch removes `net` from `tax.py`"),
        ({"tax.py": "def net(a):\n    return a\n", "invoice.py": "from tax import net\n"}, "proven", "1 test fails"),
    ],
)
def test_a_real_fix_does_not_excuse_a_break_that_no_test_loads(shop, change, verdict, reason):
    judgement = shop.prove({"calc.py": FIXED, "tests/test_add.py": NEW_TEST}, change)

    assert judgement.verdict == verdict
    assert judgement.reason.startswith(reason)


@pytest.mark.slow
@pytest.mark.usefixtures("fewer_runs")
def test_a_module_that_no_test_imports_must_still_load(tmp_path):
    files = CALC | {"src/shop/__init__.py": "", "src/shop/cli.py": "NAME = 'shop'\n"}
    good = {"calc.py": FIXED, "tests/test_add.py": NEW_TEST}
    report = {"src/shop/report.py": "from shop.cli import NAME\n"}
    with open_project(make_repository(tmp_path, files)) as project:
        broken = project.prove(good, report, {"src/shop/cli.py": "from shop import report\nNAME = 'shop'\n"})
        working = project.prove(good, report, {"src/shop/cli.py": "NAME = 'shop'\nfrom shop import report\n"})

    assert (broken.verdict, working.verdict) == ("failed", "proven")
    assert broken.reason.startswith("`src/shop/cli.py` can no longer be imported: ImportError: cannot import name")
