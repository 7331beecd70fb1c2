"""Which suites and checks are found in a project's files."""

import json

import pytest

from bot.config.settings import Settings
from bot.languages.checks import find_checks
from bot.languages.discovery import find_suites

CI = ".github/workflows/ci.yml"


def package(**scripts):
    return json.dumps({"scripts": scripts})


def empty(*paths):
    return dict.fromkeys(paths, "")


def ci(*steps):
    return {CI: json.dumps({"jobs": {"a": {"steps": [{"run": s} if isinstance(s, str) else s for s in steps]}}})}


PYTHON = empty("pyproject.toml", "tests/test_a.py")
GO = empty("go.mod", "a_test.go", "b/go.mod", "b/b_test.go")
CRATES = empty("a/Cargo.toml", "b/Cargo.toml") | {"a/src/lib.rs": "#[test]", "b/src/lib.rs": "#[test]"}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (PYTHON | empty("docs/package.json", "docs/site.js"), ["pytest ."]),
        (PYTHON | empty("examples/a/pyproject.toml", "examples/a/test_a.py"), ["pytest ."]),
        (PYTHON | empty("tests/app/setup.py", "tests/app/test_a.py", "test/static/page.js"), ["pytest ."]),
        (PYTHON | empty("libs/b/pyproject.toml", "libs/b/tests/test_b.py"), ["pytest .", "pytest libs/b"]),
        (PYTHON | empty("web/a.test.js"), ["pytest .", "node ."]),
        (PYTHON | empty("a.test.js") | {"package.json": package(test="jest")}, ["pytest .", "jest ."]),
        (empty("api/go.mod", "api/a_test.go", "web/a.test.js", "web/package.json"), ["go api", "node web"]),
        (empty("a.test.js", "p/package.json", "p/a.test.js") | {"package.json": package(test="jest")}, ["jest ."]),
        (empty("api/pyproject.toml", "api/tests/test_a.py"), ["pytest api"]),
        (GO, ["go .", "go b"]),
        (GO | {"go.work": "use (\n\t.\n\t./b\n)\n"}, ["go ."]),
        (CRATES | {"Cargo.toml": '[workspace]\nmembers = ["a"]\nexclude = ["b"]\n'}, ["cargo .", "cargo b"]),
        (empty("pom.xml", "build.gradle", "a/pom.xml", "a/src/test/java/ATest.java"), ["maven ."]),
    ],
)
def test_each_suite_is_found_once(suite_of, files, expected):
    runner = suite_of(files).runner

    suites = find_suites(runner.project, runner.sandbox)

    assert [f"{suite.name} {suite.project.settings.directory}" for suite in suites] == expected


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            ci("pip install mypy", "poetry run mypy -p calc", "uv run --group x ruff format --check .", "black ."),
            {"mypy -p calc": "types", "ruff format --check .": "format"},
        ),
        (ci("mypy ${{ matrix.folder }}", "ruff check --fix .", {"run": "mypy", "continue-on-error": True}), {}),
        (
            ci({"run": "npx tsc -b", "working-directory": "web"}, "cd api && go vet ./..."),
            {"cd web && tsc -b": "types", "cd api && go vet ./...": "lint"},
        ),
        (ci("mypy --python-version 3.9", "mypy --python-version 3.12"), {"mypy --python-version 3.9": "types"}),
        ({CI: "a: &a [*a, {run: flake8}]"}, {"flake8": "lint"}),
        ({CI: "\ufeffjobs: [", ".pre-commit-config.yaml": "repos: 3"}, {}),
        ({"Makefile": "types:\r\n\t@python -m mypy src\r\n"}, {"mypy src": "types"}),
        ({"tox.ini": "[testenv:types]\ncommands =\n    py3{10,11}: mypy {posargs:src}\n"}, {"mypy src": "types"}),
        (
            {".pre-commit-config.yaml": "repos: [{hooks: [{id: ruff, args: [--fix]}, {id: black}]}]"}
            | ci("ruff check"),
            {"ruff check": "lint", "black --check .": "format"},
        ),
        (
            {"package.json": package(test="tsc && mocha && tsd", build="rollup -c", format="prettier --write .")},
            {"tsc": "step", "tsc && tsd": "step", "npm run build": "build"},
        ),
        (
            {"package.json": package(lint="run-s lint:*", **{"lint:a": "eslint .", "lint:b": "tsc --noEmit"})},
            {"eslint .": "lint", "tsc --noEmit": "types"},
        ),
        ({"package.json": package(build="tsc && pnpm run postbuild", postbuild="mv a b")}, {"pnpm run build": "build"}),
        ({"package.json": package(test="jest && pnpm -r test", verify="tsc")} | ci("pnpm verify"), {"tsc": "types"}),
    ],
)
def test_checks_come_from_scripts_ci_and_hooks(suite_of, files, expected):
    checks = find_checks(suite_of(files).runner.project, [], Settings())

    assert {str(check): check.kind for check in checks} == expected


def test_the_setting_replaces_them(suite_of):
    project = suite_of(ci("mypy")).runner.project
    given = {"make": True, "uv run mypy": True, "ruff check .": False, "npm run lint": False}

    assert find_checks(project, [], Settings(checks=[])) == []
    assert {each.command: each.must_pass for each in find_checks(project, [], Settings(checks=list(given)))} == given
