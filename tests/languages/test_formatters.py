"""Which formatters a project names, and for which files."""

import json

import pytest
import yaml

from bot.config.settings import Settings, SuiteSettings
from bot.languages.format_tools import BUILT_IN
from bot.languages.formatters import find_formatters
from bot.suites.project import Project
from bot.workspace import open_workspace
from tests.support.projects import make_repository

HOOKS = ".pre-commit-config.yaml"


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    with open_workspace(make_repository(tmp_path_factory.mktemp("project"), {})) as workspace:

        def find(files):
            tree = workspace.compose(workspace.empty_tree, {path: text.encode() for path, text in files.items()})
            return find_formatters(Project(workspace, tree, SuiteSettings()), [], Settings())

        yield find


def hooks(*entries, repo="https://example.invalid/hooks", **top):
    return {HOOKS: yaml.safe_dump({"repos": [{"repo": repo, "rev": "v1.2.3", "hooks": list(entries)}], **top})}


def package(**keys):
    return {"package.json": json.dumps(keys)}


def ci(script):
    return {".github/workflows/ci.yml": yaml.safe_dump({"jobs": {"a": {"steps": [{"run": script}]}}})}


@pytest.mark.parametrize(
    ("files", "commands"),
    [
        ({}, []),
        ({HOOKS: "repos: [1, {hooks: [2, {id: black, files: '('}]}]"}, []),
        (hooks({"id": "ruff"}, {"id": "mypy"}, {"id": "black", "stages": ["manual"]}), []),
        (hooks({"id": "black"}, default_stages=["commit-msg"]), []),
        (
            hooks({"id": "ruff", "args": ["--fix"]}, {"id": "ruff-format", "args": ["--check"]}),
            ["ruff check --force-exclude --fix", "ruff format --force-exclude"],
        ),
        (hooks({"id": "a", "entry": "uv run --frozen black", "args": ["-l", 100]}, repo="local"), ["black -l 100"]),
        (hooks({"id": "a", "entry": "tools/fmt", "language": "script"}, repo="local"), ["./tools/fmt"]),
        (hooks({"id": "a", "entry": "pytest"}, {"id": "b", "entry": "mypy --strict"}, repo="local"), []),
        (package(scripts={"lint": "eslint . && prettier --check 'src/**'"}), ["prettier --write 'src/**'"]),
        (package(scripts={"build": "prettier -w dist", "lint:fix": "eslint --fix ."}), []),
        (package(scripts={"format": "npm run a", "a": "node fmt.js"}), ["node fmt.js"]),
        (package(**{"lint-staged": {"*.{js,ts}": ["eslint --fix", "jest"]}}), ["eslint --fix"]),
        ({"Makefile": "check:\n\tblack --check .\nformat:\n\t@isort .\n\tblack .\n"}, ["isort .", "black ."]),
        ({"Makefile": "fmt: venv\n\t$(PYTHON) -m black $(FILES)\n"}, ["make fmt"]),
        ({"Makefile": "fmt:\n\tpre-commit run --all-files\n"}, []),
        ({"justfile": "@lint:\n  uv run black . --check\n"}, ["black ."]),
        ({"tox.ini": "[testenv:style]\ncommands = python -m isort --check-only {posargs:src}\n"}, ["isort src"]),
        (ci('test -z "$(gofmt -s -l .)"\ncargo fmt --all -- --check'), ["gofmt -w -s .", "cargo fmt --all"]),
        ({"scripts/lint": 'export PREFIX=""\nFILES="a b"\n${PREFIX}ruff format $FILES\n'}, ["ruff format a b"]),
        ({"pyproject.toml": '[tool.hatch.envs.style.scripts]\ncheck = ["black --check {args:.}"]\n'}, ["black ."]),
        (ci("pip install black\nblack --version"), []),
        (ci("ruff format --check .") | hooks({"id": "ruff-format"}), ["ruff format --force-exclude"]),
    ],
)
def test_a_formatter_is_found_in_the_form_that_writes(found, files, commands):
    assert [each.command for each in found(files)] == commands


@pytest.mark.parametrize(
    ("files", "chosen"),
    [
        (hooks({"id": "black"}, exclude="^vendor/"), ["a.py", "src/b.pyi"]),
        (hooks({"id": "prettier", "types_or": ["markdown", "ts"], "files": "^src/"}), ["src/c.ts"]),
        (hooks({"id": "end-of-file-fixer", "exclude_types": ["python", "pyi"]}), ["src/c.ts", "d.md"]),
        (package(**{"lint-staged": {"*.(ts|md)": "prettier --write"}}), ["src/c.ts", "d.md"]),
        (ci("cd src && black --check ."), ["src/b.pyi"]),
    ],
)
def test_a_formatter_gets_only_its_own_files(found, files, chosen):
    [formatter] = found(files)
    assert list(filter(formatter.selects, ["a.py", "vendor/a.py", "src/b.pyi", "src/c.ts", "d.md"])) == chosen


def test_the_release_is_the_one_that_the_hook_pins(found):
    frozen = {HOOKS: "repos:\n- repo: x\n  rev: 9aeda5d  # frozen: v0.11.13\n  hooks: [{id: ruff-format}]\n"}
    named = hooks({"id": "prettier", "additional_dependencies": ["prettier@3.1.0", "--global"]})

    assert [found(files)[0].packages for files in (frozen, named)] == [("ruff==0.11.13",), ("prettier@3.1.0",)]


def test_the_white_space_hooks_keep_line_ends_and_markdown_breaks():
    trim, end = BUILT_IN["trailing-whitespace"], BUILT_IN["end-of-file-fixer"]

    assert trim([], "a.md", b"a  \r\nb\t") == b"a\r\nb"
    assert trim(["--markdown-linebreak-ext=md"], "a.md", b"a   \n  \nb \n") == b"a  \n\nb\n"
    assert [end([], "a", text) for text in (b"a", b"a\r\n\r\n", b"")] == [b"a\n", b"a\r\n", b""]
