"""Runs the tool that the package's test script calls, in the way that the script does."""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import PurePosixPath
from shlex import quote
from typing import Self

from bot.core import shell
from bot.core.globs import matches_ending
from bot.core.sandbox_dirs import SandboxDirs
from bot.languages.javascript.ecosystem import JavaScriptEcosystem
from bot.languages.javascript.scripts import (
    NODE_TEST,
    RunnerCall,
    configured_runner,
    find_calls,
    manifest,
    only_delegates,
    runner_calls,
)
from bot.languages.javascript.tools import COMMANDS, COVERAGE_TOOLS, read_cases
from bot.languages.javascript.yarn import THROUGH_YARN
from bot.sandbox.protocol import Sandbox
from bot.suites.cases import EVERYTHING, Case, NoEvidence
from bot.suites.coverage import lcov, uncovered
from bot.suites.execution import Execution, read_text
from bot.suites.project import Project, Reader, dig
from bot.suites.reports import tap_cases
from bot.suites.runner import Canary, CanaryValues, Results, SuiteRunner
from bot.suites.tap import capturing

_SCRIPT = re.compile(r"\.[cm]?[jt]sx?$")
_TEST_NAME = re.compile(r"(^|[./])(test|spec)\.[cm]?[jt]sx?$|(^|/)__tests__/")
_TEST_PLACE = r"(^|/)(test/|test-[^/]*$)|[-_]test\.[cm]?[jt]s$"
_MORE_TESTS = {  # Where a runner looks besides.
    **dict.fromkeys(("mocha", "node"), _TEST_PLACE),
    **dict.fromkeys(("tape", "tap"), rf"{_TEST_PLACE}|(^|/)tests(/|\.\w+$)"),
    "ava": r"(^|/)(tests?(/[^_/][^/]*)+|test-[^/]*)$",
    "bun": r"_(test|spec)\.\w+$",
}
_TITLED_TESTS = re.compile(r"(test|spec).*\.[cm]?[jt]sx?$")
_TITLE = re.compile(r"""\b(?:it|test)(?:\.\w+)?\(\s*(["'`])(.+?)\1""")
_SUPPORT = frozenset({"node_modules", "fixtures", "__fixtures__", "helpers", "support", "__mocks__"})
_IMPORTED = re.compile(r"""(?:from|require\(|import\()\s*["'](\.[^"']*)""")
_TAP_LIBRARY = re.compile(r"""(?:from |require\()["'](ava|tape?|blue-tape|zora)["']""")
_BUILD_FOLDER = re.compile(r"(^|/)(dist|build|lib|out)(/|$)")
_SHARED_MODULES = re.compile(r"no-isolate|isolat(e|ion)\W+(false|none)")
_EQUALS = {"ava": "is", "tape": "equal", "tap": "equal"}  # For the runners that pass their assertions to each test.


class JavaScriptRunner(SuiteRunner):
    project_files = ("package.json",)
    needs_project_file = False
    project_file_is_weak = True
    source_suffixes = (".js", ".cjs", ".mjs", ".jsx", ".ts", ".tsx")
    module_suffixes = (*source_suffixes, ".mts", ".cts")
    programs = r"jest|vitest|mocha|ava|tape?|node|npm|npx|yarn|pnpm|bunx?"
    config_files = (
        *("jest.config.*", "vitest.config.*", "vitest.workspace.*"),
        *(".mocharc", ".mocharc.*", "mocha.opts", ".nycrc*", ".c8rc*", "node.config.json"),
        *("ava.config.*", ".taprc", "bunfig.toml"),
    )
    setup_files = JavaScriptEcosystem.setup_files

    @classmethod
    def supports(cls, project: Project) -> bool:
        """Not if the test script calls an unknown runner, or if the only packages are in subfolders."""
        if project.has("package.json"):
            return bool(runner_calls(project.read))
        return not any(path.endswith("/package.json") for path in project.local_paths)

    @classmethod
    def delegates(cls, project: Project) -> bool:
        return only_delegates(manifest(project.read))

    @classmethod
    def can_run(cls, command: str, read: Reader) -> bool:
        return "{report}" not in command and bool(runner_calls(read, command))

    @classmethod
    def behind_command(cls, project: Project, sandbox: Sandbox, command: str) -> Self:
        """The command may show which of the runners it is, and which files it loads."""
        return cls(project, sandbox, command if runner_calls(project.read, command) else None)

    @classmethod
    def declared_tests(cls, path: str, dirs: SandboxDirs) -> Iterable[str]:
        return [title for _, title in _TITLE.findall(read_text(dirs.tree, path))] if _TITLED_TESTS.search(path) else ()

    @cached_property
    def _base_calls(self) -> list[RunnerCall]:
        return runner_calls(self.project.read, self.user_command) or [NODE_TEST]

    @property
    def name(self) -> str:
        return self._base_calls[0].runner

    @property
    def selects(self) -> bool:  # type: ignore[override]
        return self.name != "tap"

    @property
    def lists(self) -> bool:  # type: ignore[override]
        return [call.runner for call in self._base_calls] == ["mocha"]

    @property
    def isolates_files(self) -> bool:  # type: ignore[override]
        if not all(call.runner in ("jest", "vitest", "node", "ava") for call in self._base_calls):
            return False
        settings = (self.project.read(path) for path in self.project.local_paths if self.configures(path))
        return not any(_SHARED_MODULES.search(text) for text in (self.command, *settings))

    @property
    def command(self) -> str:
        return " && ".join(map(str, self._base_calls))

    def runs_nested(self, nested: Project) -> bool:
        """A package that does not say how it is tested is left to the runner of its workspace."""
        return not (find_calls(manifest(nested.read)) or configured_runner(nested.read))

    def collects(self, path: str) -> bool:
        local = self.project.local(path)
        if not local or not _SCRIPT.search(local) or not _SUPPORT.isdisjoint(local.split("/")):
            return False
        places = (_MORE_TESTS[call.runner] for call in self._base_calls if call.runner in _MORE_TESTS)
        return bool(_TEST_NAME.search(local)) or any(re.search(place, local) for place in places)

    def configures(self, path: str) -> bool:
        words = (shell.unquoted(word).rpartition("=")[2] for call in self._base_calls for word in call.arguments)
        given = {self.project.rooted(word) for word in words if word}
        is_shared = self.name == "vitest" and matches_ending(path, ["vite.config.*"])
        return super().configures(path) or is_shared or (path in given and not self.collects(path))

    def needs_setup(self, path: str) -> bool:
        if not {"test", "tests", "__tests__", "examples"}.isdisjoint(path.split("/")):
            return False
        is_compiled = matches_ending(path, ("*.ts", "*.tsx", "*.mts", "*.cts", "src/*.js")) and not self.collects(path)
        builds = any(call.builds for call in self._base_calls)
        return super().needs_setup(path) or (is_compiled and not builds and self._tests_use_a_build)

    def write_canary(self, values: CanaryValues, dirs: SandboxDirs, sibling: str | None) -> Canary | None:
        model = read_text(dirs.tree, sibling) if sibling else ""
        is_module = dig(manifest(self.project.read), "type") == "module"
        imports = bool(re.search(r"^import\b", model, re.MULTILINE)) or (is_module and "require(" not in model)
        function = "test" if re.search(r"^\s*test\(", model, re.MULTILINE) else "it"
        load = 'import {} from "{}";\n' if imports else 'const {} = require("{}");\n'
        parameter = ""
        if self.name in _EQUALS:
            library = next(iter(_TAP_LIBRARY.findall(model)), self.name)
            function, parameter = "test", "t"
            header = load.format("test" if library.endswith(("ava", "tape")) else "{ test }", library)
            check = f"t.{_EQUALS[self.name]}({values.left} + {values.right}, {values.wrong})"
            check += ";\n  t.end()" if "tap" in library else ""
        elif self.name in ("jest", "vitest", "bun"):
            library = {"vitest": "vitest", "bun": "bun:test"}.get(self.name, "")
            header = f'import {{ expect, {function} }} from "{library}";\n' if library else ""
            check = f"expect({values.left} + {values.right}).toBe({values.wrong})"
        else:
            header = load.format("assert", "assert")
            header += load.format(f"{{ {function} }}", "node:test") if self.name == "node" else ""
            check = f"assert.strictEqual({values.left} + {values.right}, {values.wrong})"
        title = " ".join(values.words)
        body = f'{header}\n{function}("{title}", ({parameter}) => {{\n  {check};\n}});\n'.lstrip()
        paths = values.paths_beside(sibling or self.project.rooted("test/index.test.js"))
        return next((Canary(title, {path: body.encode()}) for path in paths if self.collects(path)), None)

    def prepare(self, execution: Execution) -> str:
        directory = PurePosixPath(self.project.settings.directory)
        folders = (execution.inside.tree / folder / "node_modules/.bin" for folder in (directory, *directory.parents))
        return f'export PATH={quote(":".join(map(str, folders)))}:"$PATH"\n{THROUGH_YARN}'

    def execute(self, execution: Execution) -> Results:
        # The tree's own script, as its CI would run it.
        calls = runner_calls(execution.read, self.user_command)
        had_script = not self.user_command and find_calls(manifest(self.project.read))
        if not calls or (had_script and not find_calls(manifest(execution.read))):
            raise NoEvidence("The `test` script in package.json no longer calls a known runner. Set `test.command`.")
        execution.record_command(" && ".join(map(str, calls)))
        if len(calls) > 1:  # Each call's arguments say which files it is for, and a selection would replace them.
            execution.selection, execution.cover = EVERYTHING, ()
        reports = [self._run_call(execution, call) for call in calls]
        cases = [case for report in reports for case in report or ()]
        if execution.exit_code and not cases and reports != [None] and not execution.selection:
            raise NoEvidence(f"The runner exited with {execution.exit_code} before it had run a test.")
        missed = uncovered(execution, lcov(execution.scratch_text("coverage/lcov.info"))) if execution.cover else None
        return Results(cases, missed, exit_code=0 if reports == [None] else None)

    def _run_call(self, execution: Execution, call: RunnerCall) -> list[Case] | None:
        for build in call.builds:
            execution.run(self.prepare(execution) + build)
        if call.runner == "tap":
            call = call.without(valued=["--reporter", "-R"])  # With none, such a runner prints TAP into a pipe.
            command = " ".join([*call.program, *call.arguments])
            execution.run(self.prepare(execution) + capturing(command, execution.scratch("report.tap")))
            return tap_cases(execution, "report.tap", [type(self)])
        words = COMMANDS[call.runner](execution, _with_coverage_options(execution, call), self.collects)
        execution.run(f"rm -f {quote(execution.scratch('report'))}.*\n{self.prepare(execution)}{' '.join(words)}")
        return read_cases(execution, call.runner)

    @cached_property
    def _tests_use_a_build(self) -> bool:
        """Whether the tests import a folder of compiled code that the repository does not hold."""
        project = self.project
        tests = sorted(filter(self.collects, project.paths))[:200]
        main = project.rooted(str(dig(manifest(project.read), "main") or "index.js"))
        for path, content in project.workspace.read_many(project.tree, tests):
            for target in _IMPORTED.findall(content.decode(errors="replace")):
                imported = posixpath.normpath(posixpath.join(posixpath.dirname(path), target))
                if _is_built(project, main if imported == project.settings.directory else imported):
                    return True
        return False


def _is_built(project: Project, path: str) -> bool:
    found = _BUILD_FOLDER.search(path)
    return found is not None and not any(tracked.startswith(f"{path[: found.end(2)]}/") for tracked in project.paths)


def _with_coverage_options(execution: Execution, call: RunnerCall) -> RunnerCall:
    """Make a coverage tool around the runner write LCOV, and ignore its threshold, which is for the whole suite."""
    *wrappers, runner = call.program
    meter = next((index for index, word in enumerate(wrappers) if shell.program(word) in COVERAGE_TOOLS), None)
    if meter is None or not (execution.selection or execution.cover):
        return call
    report = ["--check-coverage=false", "--reporter=lcovonly", f"--report-dir={quote(execution.scratch('coverage'))}"]
    return replace(call, program=(*wrappers[: meter + 1], *report, runner))
