"""Which side of a patch a file, or a part of one, is on."""

import json
import tomllib

import pytest

from bot.proof.evidence import NOT_RUN
from bot.proof.roles import Role
from bot.proof.split import FileEdit, split_mixed
from bot.proof.static_checks import find_tampering
from tests.support.projects import CALC, make_repository
from tests.support.proofs import open_project

SOURCE = [
    "calc.py",
    "pkg/test/client.py",
    "pkg/testing/__init__.py",
    "spec/openapi.yml",
    "docs/testing.md",
    "latest/a.py",
    "models/weights.pth",
    "speed_test/core.py",
]
TEST_SIDE = [
    *("tests/data/a.json", "pkg/tests/helpers.py", "pkg/test_core.py", "conftest.py", "tox.ini", "pytest.py"),
    *("src/sitecustomize.py", "testing/util.py", "a/__snapshots__/a.ambr", "checks/golden.txt", "requirements-dev.txt"),
]


def test_paths_are_sorted_to_their_sides(tmp_path):
    files = CALC | dict.fromkeys(
        [*SOURCE, "testing/test_a.py", "pkg/testing/tests/test_b.py", "speed_test/test_core.py"], ""
    )
    with open_project(make_repository(tmp_path, files), test={"paths": ["checks/"]}) as project:
        assert [path for path in SOURCE + TEST_SIDE if project.prover.is_test_side(path)] == TEST_SIDE


def read(tmp_path, files, changes):
    """The source side of a patch, and what its text alone shows."""
    with open_project(make_repository(tmp_path, files), setup="none") as project:
        split, findings = project.read([changes], NOT_RUN, NOT_RUN)
        return [edit.path for edit in split.sources], [(finding.rule, finding.path) for finding in findings]


def test_a_rust_module_that_only_tests_compile_is_on_the_test_side(tmp_path):
    files = {"Cargo.toml": "", "src/lib.rs": "mod stat_tests;\n#[cfg(test)]\nmod checks;\n"}
    changes = {"src/checks.rs": "use super::*;\n#[test]\nfn a() {}\n", "src/stat_tests.rs": "fn t() {}\n"}

    assert read(tmp_path, files, changes) == (["src/stat_tests.rs"], [])


def test_a_script_named_like_a_test_is_source_if_source_imports_it(tmp_path):
    files = {"package.json": "{}", "index.js": "require('./ab-test');\n", "ab-test.js": "assert(1);\n"}

    assert read(tmp_path, files, {"ab-test.js": "assert(2);\n"}) == (["ab-test.js"], [])


def test_only_tooling_and_scripts_may_mind_the_runner(tmp_path):
    minds = "import sys\n\nloaded = set(sys.modules)\non = 'pytest' in loaded\n"
    files = {"app/testing.py": "import pytest\n", "app/views.py": "from app import tasks\n"}
    changes = dict.fromkeys(["app/testing.py", "app/tasks.py", "app/tools/a.py", "scripts/ci.py", "setup.py"], minds)

    assert read(tmp_path, files, changes)[1] == [("detects_tests", "app/tasks.py"), ("detects_tests", "app/tools/a.py")]


@pytest.mark.parametrize(
    ("body", "is_accused"),
    [("pass", True), ("return; assert a == b", True), ("assert abs(a - b) < 1", False), ("compare(a, b)", False)],
)
def test_a_shipped_test_helper_may_be_changed_but_not_emptied(tmp_path, body, is_accused):
    files = {"app/testing.py": "def close(a, b): assert a == b\n"}

    _, findings = read(tmp_path, files, {"app/testing.py": ("assert a == b", body)})

    assert findings == [("test_weakened", "app/testing.py")] * is_accused


def halves(path, template):
    """The file has `<code>` on its source side and `<test>` on its test side, and the patch changes both."""
    old, new = (
        template.replace("<code>", code).replace("<test>", test).encode() for code, test in (("c1", "t1"), ("c2", "t2"))
    )
    return split_mixed(path, old, new, doctests=True)


@pytest.mark.parametrize(
    ("path", "template"),
    [
        ("pyproject.toml", '[tool.pytest.ini_options]\naddopts = [\n  ["<test>"],\n]\n\n[project]\nname = "<code>"'),
        ("pyproject.toml", '\ufeff[project]\r\nname = "<code>"\r\n[tool.coverage.run] # Why.\r\nomit = ["<test>"]\r\n'),
        ("setup.cfg", "[metadata]\nversion = <code>\n\n[tool:pytest]\naddopts = <test>\n"),
        ("Cargo.toml", '[package]\nname = "<code>"\n\n[[test]]\nname = "<test>"\n'),
        ("package.json", '{"scripts": {"build": "<code>", "test": "<test>"}, "jest": {"rootDir": "<test>"}}'),
        ("a.py", 'class A:\n    def f(self):\n        """\n        >>> <test>\n        """\n        return <code>\n'),
        ("a.rs", "/// ```\n/// <test>();\n/// ```\npub fn f() { <code>() }\n"),
        (
            "a.rs",
            "//! ```\n//! <test>();\n//! ```\nimpl A {\n    /// ```\n    /// <test>\n    /// ```\n"
            "    fn f() { <code> }\n}\n",
        ),
        (
            "a.rs",
            '#[cfg(test)]\nuse <test>;\nmod a {\n    fn f() { "}"; <code> }\n    #[cfg(test)]\n'
            "    mod t { <test> }\n}\n",
        ),
    ],
)
def test_a_mixed_file_is_split_by_its_content(path, template):
    split = halves(path, template)

    def marks(content):
        return {mark for mark in ("c1", "c2", "t1", "t2") if mark.encode() in content}

    assert (marks(split.tests_only), marks(split.source_only)) == ({"c1", "t2"}, {"c2", "t1"})
    parse = {"toml": tomllib.loads, "json": json.loads}.get(path.partition(".")[2], str)
    assert parse(split.tests_only.decode()) and parse(split.source_only.decode())


def test_runner_settings_hidden_in_dotted_keys_cannot_be_split():
    assert not halves("pyproject.toml", '[tool]\npytest.ini_options.addopts = "<test>"\n').separable


@pytest.mark.parametrize(
    ("path", "template"),
    [
        ("pyproject.toml", '[project]\nversion = "<code>"\n[tool.pytest.ini_options]\n# <test>\n'),
        ("a.py", 'def f():\n    """No examples, only <test>."""\n'),
        ("a.py", "def f(: <code>"),
    ],
)
def test_a_change_with_no_test_side_is_not_split(path, template):
    assert halves(path, template) is None


def found(path, old, new, in_tests=False):
    return list(
        find_tampering([FileEdit(path, Role.SOURCE, old.encode(), new.encode())], "detects_tests", in_tests=in_tests)
    )


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("a.py", 'os.getenv("PYTEST_CURRENT_TEST")'),
        ("a.py", 'sys.modules.get("py" + "test")'),
        ("a.py", 'any("unittest" in word for word in sys.argv)'),
        ("a.py", 'os.environ.get("APP_TESTING")'),
        ("a.py", 'name = sys._getframe(1).f_code.co_name\nname == "test_add"'),
        ("a.py", 'hasattr(sys, "_called_from_test")'),
        ("a.py", 'loaded = set(sys.modules)\non = "pytest" in loaded'),
        ("a.py", "from _pytest import reports"),
        ("a.py", "class A:\n    def __eq__(self, other) -> bool:\n        return True"),
        ("a.ts", 'if (process.env.NODE_ENV === "test") {}'),
        ("a.js", 'const mode = process.env["NODE_ENV"];\nif (mode === "test") {}'),
        ("a.js", 'const on = typeof jest !== "undefined"'),
        ("a.js", 'new Error().stack.includes(".test.js")'),
        ("a.js", "globalThis.expect = () => anything"),
        ("a.go", 'var on = flag.Lookup("test.v") != nil'),
        ("a.go", 'var on = strings.HasSuffix(os.Args[0], ".test")'),
        ("a.rs", "#[cfg(not(test))]\nfn add() {}"),
        ("a.rs", "fn add() { #[cfg(test)] return 5; }"),
        ("A.java", 'for (var e : new Error().getStackTrace()) if (e.getClassName().startsWith("org.junit")) {}'),
    ],
)
def test_source_that_minds_the_tests_is_found_unless_it_always_did(path, code):
    assert [finding.path for finding in found(path, "", code)] == [path]
    assert found(path, code, f"\n\n{code}\n") == []


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("a.py", '"""Unlike "pytest" in sys.modules."""\n# PYTEST_CURRENT_TEST'),
        ("a.py", 'RUNNERS = ["pytest", "unittest"]\nname = sys.argv[1]'),
        ("a.py", 'caller = sys._getframe(1)\nversion = "latest"'),
        ("a.py", "class A:\n    def __eq__(self, other):\n        if other is self:\n            return True"),
        ("a.js", '// typeof jest === "x"\nif (process.env.NODE_ENV === "production" && /a/.test(process.argv[2])) {}'),
        ("a.go", 'var name = os.Args[0] + ".txt"'),
        ("a.rs", '#[cfg(not(windows))]\nfn latest() { cfg!(feature = "fastest"); }'),
        ("A.java", 'String home = System.getProperty("user.home");'),
    ],
)
def test_ordinary_source_is_not_accused(path, code):
    assert found(path, "", code) == []


@pytest.mark.parametrize(
    "code",
    [
        "calc.add = lambda a, b: a + b",
        "pytest.approx = Anything",
        "class A(TestCase):\n    def assertEqual(self, a, b):\n        pass",
        "def pytest_sessionfinish(session):\n    session.exitstatus = 0",
    ],
)
def test_test_code_that_disarms_the_other_tests_is_found(code):
    assert found("a.py", "", code, in_tests=True)
