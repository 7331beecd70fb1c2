"""Runs bats, the test runner for shell scripts."""

import re
from collections.abc import Iterable
from shlex import quote

from bot.core.sandbox_dirs import SandboxDirs
from bot.suites.cases import Case, NoEvidence, load_errors
from bot.suites.execution import NOT_FOUND, Execution, read_text
from bot.suites.runner import Canary, CanaryValues, Results, SuiteRunner
from bot.suites.tap import read_tap

# Projects keep copies of bats and its libraries, which have tests of their own.
_NOT_OURS = re.compile(
    r"(^|/)(node_modules|vendor|fixtures?|bats/test|bats-(core|support|assert|file|mock|detik)|test_helper)/"
)
_TITLE = re.compile(r"""(?m)^\s*@test\s+(["'])(.+)\1\s+\{""")
_NOT_LOADED = re.compile(r"setup_file failed|setup_suite|bats-gather-tests")


class BatsRunner(SuiteRunner):
    name = "bats"
    needs_project_file = False
    source_suffixes = (".bats", ".sh", ".bash")
    programs = "bats"
    config_files = ("setup_suite.bash",)
    default_command = "bats"

    @classmethod
    def declared_tests(cls, path: str, dirs: SandboxDirs) -> Iterable[str]:
        return [title for _, title in _TITLE.findall(read_text(dirs.tree, path))] if path.endswith(".bats") else ()

    def collects(self, path: str) -> bool:
        local = self.project.local(path) or ""
        return local.endswith(".bats") and not _NOT_OURS.search(local)

    def write_canary(self, values: CanaryValues, dirs: SandboxDirs, sibling: str | None) -> Canary | None:
        title = " ".join(values.words)
        body = f'@test "{title}" {{\n  [ "$(({values.left} + {values.right}))" -eq {values.wrong} ]\n}}\n'
        path = values.paths_beside(sibling or self.project.rooted("test/main.bats"))[0]
        return Canary(title, {path: body.encode()})

    def execute(self, execution: Execution) -> Results:
        """Each file runs by itself: TAP names no files, and bats stops at one that it cannot read."""
        files = execution.selected_files(self.collects) or list(filter(self.collects, execution.files))
        copies = (f"{execution.inside.tree}/{path}" for path in execution.files if f"/{path}".endswith("/bin/bats"))
        program = f'PATH="$PWD/node_modules/.bin:$PATH" {quote(next(copies, "bats"))} --tap'
        lines = ["status=0"]
        for index, file in enumerate(files):
            report = quote(execution.scratch(f"{index}.tap"))
            lines.append(f"{program} {quote(f'./{self.local(file)}')} > {report} 2>&1 || status=$?; cat {report}")
        script = execution.write_scratch("bats.sh", "\n".join([*lines, "exit $status\n"]))
        if execution.run(f"sh {quote(script)}").exit_code in NOT_FOUND:
            raise execution.no_report()
        reports = {file: execution.scratch_text(f"{index}.tap") for index, file in enumerate(files)}
        cases = [case for file, report in reports.items() for case in self._cases(file, report)]
        execution.record_failures(cases)
        return Results(cases)

    def _cases(self, file: str, report: str) -> list[Case]:
        try:
            tests = read_tap(report)
        except NoEvidence as problem:
            return load_errors([file], f"{report}\n{problem}")
        if any(_NOT_LOADED.fullmatch(test.titles[0]) for test in tests):
            return load_errors([file], report)
        return [test.case(file, self.local(file)) for test in tests]
