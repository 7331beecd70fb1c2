"""From an empty repository to a proven program, with a scripted model and real toolchains."""

import shutil

import pytest

from tests.support.ecosystems import share_go_cache
from tests.support.model import Fault, call, plan, submit
from tests.support.programs import QUICK_TOOLS, require
from tests.support.projects import commit, git

pytestmark = pytest.mark.slow

PYTHON = {
    "tests/test_words.py": "import unittest\n\nfrom words import count\n\n\nclass Words(unittest.TestCase):\n"
    "    def test_count(self):\n        self.assertEqual(count('a b'), 2)\n",
    "words.py": "def count(text):\n    return len(text.split())\n",
}
NODE = {
    "test/words.test.js": 'import assert from "node:assert";\nimport test from "node:test";\n'
    'import { count } from "../words.js";\n\ntest("counts", () => {\n  assert.equal(count("a b"), 2);\n});\n',
    "words.js": 'export const count = (text) => text.split(" ").length;\n',
}
GO = {
    "main_test.go": 'package main\n\nimport "testing"\n\nfunc TestCount(t *testing.T) {\n'
    '\tif count("a b") != 2 {\n\t\tt.Fail()\n\t}\n}\n',
    "main.go": 'package main\n\nimport "strings"\n\n'
    "func count(text string) int { return len(strings.Fields(text)) }\n\n"
    'func main() { println(count("a")) }\n',
}
RUST = {
    "src/main.rs": "fn count(text: &str) -> usize {\n    text.split(' ').count()\n}\n\n"
    'fn main() {\n    count("a");\n}\n\n'
    '#[test]\nfn counts() {\n    assert_eq!(count("a b"), 2);\n}\n'
}
QUICK = {"test": {"strength_seconds": 0}, "sandbox": {"env": QUICK_TOOLS}}


@pytest.fixture
def calc(tmp_path):
    """The repository that `miracle` works on has no commit."""
    git(tmp_path, "init", "word-count")
    return tmp_path / "word-count"


def writes(files):
    return [call("write", path=path, content=content) for path, content in files.items()]


def program(files, *then):
    """One reply: the tests, which come first in `files`, and then the code."""
    tests, *code = writes(files)
    return [plan(kind="feature"), tests, call("submit_tests"), *code, *then, submit()]


def ask(miracle, language, *replies, flags=()):
    miracle.model.script(*replies)
    return miracle("fix", f"Write a word counter in {language}", *flags, settings=QUICK)


@pytest.mark.parametrize(
    ("language", "files", "build", "made"),
    [
        ("Python", PYTHON, "python -m compileall -q .", {"pyproject.toml": 'name = "word_count"'}),
        ("Go", GO, "go build", {"go.mod": "module example/word_count"}),
        ("Rust", RUST, "cargo build", {"Cargo.toml": 'name = "word_count"', "Cargo.lock": "word_count"}),
    ],
    ids=["python", "go", "rust"],
)
def test_an_empty_repository_gets_a_proven_program_without_build_products(miracle, language, files, build, made):
    require(build.split()[0])
    if language == "Go":
        share_go_cache()

    ran = ask(miracle, language, program(files, call("run", command=build, timeout=300)), flags=["--apply"])

    assert (ran.ending, ran["usage"]["requests"]) == (("patched", "proven", 0), 1)
    assert set(ran["files_modified"]) == {".gitignore", *made, *files}
    assert all(text in (miracle.repository / path).read_text() for path, text in made.items())
    assert "[exit 0]" in ran.read("transcript.jsonl")


@pytest.mark.parametrize(
    ("tool", "files", "manifest", "named"),
    [
        ("cargo", {"tests/a.rs": "use std::fs;\nmod util;\nuse util::a;\nuse wc::count;\n"}, "Cargo.toml", '"wc"'),
        (
            "go",
            {"json/a_test.go": 'package a\n\nimport (\n\t"encoding/json"\n\town "example.com/wc/json"\n)\n'},
            "go.mod",
            "module example.com/wc\n",
        ),
    ],
    ids=["rust", "go"],
)
def test_the_manifest_has_the_name_by_which_the_code_imports_the_project(miracle, tool, files, manifest, named):
    require(tool)

    ran = ask(miracle, tool, [plan(kind="feature"), *writes(files), call("read", path=manifest)], Fault(401))

    assert named in ran.read("patch.diff")


def test_the_models_own_language_layout_and_manifest_win(miracle):
    require("node")
    commit(
        miracle.repository, {"README.md": "Soon\n", "LICENSE": "MIT\n", ".gitignore": "*.log\n", ".github/a.yml": ""}
    )
    manifest = '[build-system]\nrequires = ["hatchling"]\n\n[project]\nname = "words"\nversion = "1"\n'
    files = {"tests/test_words.py": PYTHON["tests/test_words.py"], "src/words/__init__.py": PYTHON["words.py"]}
    first, *rest = program(files | {"pyproject.toml": manifest})

    ran = ask(miracle, "Node", [first, call("read", path="package.json"), *rest], flags=["--apply"])

    assert "node --test" in ran.read("transcript.jsonl")
    assert (ran["verdict"], set(ran["files_modified"])) == ("proven", {"pyproject.toml", *files})
    assert (miracle.repository / "pyproject.toml").read_text() == manifest


def test_a_scaffold_alone_is_no_change_and_a_dry_run_lays_none(miracle):
    planned = ask(miracle, "Python", [plan(kind="feature")], flags=["--dry-run"])
    look = call("read", path="pyproject.toml")
    idle = ask(miracle, "Python", [look, call("submit_tests", reason="None fits."), submit()])

    assert (planned.ending, planned.read("patch.diff")) == (("planned", None, 0), "")
    assert "Scaffolded" in idle.read("log.jsonl")
    assert (idle.ending, idle.read("patch.diff")) == (("no_change", None, 0), "")


def test_the_sample_test_of_cargo_proves_nothing(miracle):
    require("cargo")
    own_init = [call("read", path="Cargo.toml"), call("run", command="cargo init --lib --vcs none")]

    ran = ask(miracle, "Rust", [plan(kind="feature"), *own_init, call("submit_tests"), submit()])

    assert (ran["verdict"], ran["files_modified"]) == ("needs_review", [".gitignore", "Cargo.toml", "src/lib.rs"])
    assert "placeholder" in ran["reason"]


def test_a_resumed_run_still_knows_the_scaffold_from_the_models_files(miracle):
    require("node")
    stopped = ask(miracle, "Python", [plan(kind="feature"), call("run", command="ls")], Fault(401))

    build = call("run", command="node words.js && mkdir -p node_modules/a && touch node_modules/a/a.js")
    ran = ask(miracle, "Python", program(NODE, build)[1:], flags=["--resume", "--apply"])

    assert "pyproject.toml" in stopped["files_modified"]
    assert (ran["verdict"], set(ran["files_modified"])) == ("proven", {".gitignore", "package.json", *NODE})
    assert (miracle.repository / ".gitignore").read_text() == "node_modules/\n"
    assert '"type": "module"' in (miracle.repository / "package.json").read_text()


def test_a_missing_toolchain_is_named(miracle, tmp_path, monkeypatch):
    (programs := tmp_path / "bin").mkdir()
    for name in ("git", "bwrap", "bash", "sh"):
        (programs / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(programs))

    ran = ask(miracle, "Go", program(GO))

    assert ran.ending == ("error", None, 2)
    assert "the sandbox has no `go`" in ran["reason"]
