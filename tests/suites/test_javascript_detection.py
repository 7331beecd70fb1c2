"""Which suites are found in projects that use TAP, Bun or a workspace."""

import json

import pytest

from bot.config.settings import SandboxSettings, SuiteSettings
from bot.languages.discovery import find_suites
from bot.sandbox import open_sandbox
from bot.suites.project import Project
from bot.workspace import open_workspace
from tests.support.projects import make_repository


def package(script=None, folder=".", uses=(), **scripts):
    scripts |= {"test": script} if script else {}
    return {f"{folder}/package.json": json.dumps({"scripts": scripts, "devDependencies": dict.fromkeys(uses, "*")})}


def suites_in(folder, files):
    make_repository(folder, files)
    with open_workspace(folder) as workspace, open_sandbox(SandboxSettings(kind="none"), folder) as sandbox:
        project = Project(workspace, workspace.tracked_tree(), SuiteSettings())
        return [suite.describe() for suite in find_suites(project, sandbox)]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (package("xo && c8 ava && tsd"), ["ava: `c8 ava`"]),
        (package("npm run unit", unit="nyc tape test/*.js | tap-spec"), ["tape: `nyc tape test/*.js`"]),
        (package("node test.js", uses=["tape"]), ["tape: `node test.js`"]),
        (package("tap test"), ["tap: `tap test`"]),
        (package("node run.js"), ["tap: `npm test`"]),
        (package("bun test"), ["bun: `bun test`"]),
        (package("bun run unit", unit="vitest"), ["vitest: `vitest`"]),
        (package() | {"bun.lock": "{}"}, ["bun: `bun test`"]),
        ({"bin/tool": "", "test/tool.bats": ""}, ["bats: `bats`"]),
        (package("bats test") | {"test/tool.bats": ""}, ["bats: `bats`"]),
        (package("jest") | {"a.test.js": "", "cli/a.bats": ""}, ["jest: `jest`", "bats: `bats`"]),
        (package("jest") | {"a.test.js": "", "test/libs/bats-assert/test/a.bats": ""}, ["jest: `jest`"]),
    ],
)
def test_the_runner_is_found_with_no_settings(files, expected, tmp_path):
    assert suites_in(tmp_path, files) == expected


@pytest.mark.parametrize(
    "script",
    [
        "pnpm -r test",
        "pnpm --filter vitest test",
        "npm test --workspaces --if-present",
        "npm run unit -ws",
        "yarn workspaces foreach -A run test",
        "bun run --filter '*' test",
        "tsc -b && turbo run test",
    ],
)
def test_a_root_that_only_delegates_is_no_suite_and_its_members_are(script, tmp_path):
    files = package(script, uses=["vitest"], unit="mocha") | package("jest", "a") | package("ava", "b")
    files |= dict.fromkeys(["a/a.test.js", "a/__snapshots__/a.test.js.snap", "b/test/b.js"], "")
    assert suites_in(tmp_path, files) == ["jest: `jest` in a/", "ava: `ava` in b/"]
