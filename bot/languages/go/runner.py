"""Runs `go test`. A panic or a hang ends all tests of a package, so the tests with no result are run again."""

import json
import posixpath
import re
import shutil
import tempfile
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from shlex import quote

from bot.core import shell
from bot.core.sandbox_dirs import SandboxDirs
from bot.sandbox.protocol import Sandbox
from bot.suites.cases import Case, NoEvidence, Status, clip, load_errors
from bot.suites.coverage import LineHit, uncovered
from bot.suites.execution import Execution, read_text, walk
from bot.suites.project import Project
from bot.suites.runner import Canary, CanaryValues, Results, SuiteRunner

_TEST_FUNCTION = re.compile(r"^func ((?:Test|Example|Fuzz)\w*)\(", re.MULTILINE)
_PROFILE_LINE = re.compile(r"^(.+):(\d{1,6})\.\d+,(\d{1,6})\.\d+ \d+ (\d+)$", re.MULTILINE)
_PACKAGES = re.compile(r"\.\.?(/.*)?|.*/\.\.\.")
_ENDINGS = {"pass": Status.PASSED, "skip": Status.SKIPPED, "fail": Status.FAILED}


class GoRunner(SuiteRunner):
    name = "go"
    project_files = ("go.mod", "go.work")
    source_suffixes = (".go",)
    programs = r"go|gotestsum"
    plain_command = r"go test(?!.* -args\b)(?: .*)?"
    default_command = "go test ./..."

    def __init__(self, project: Project, sandbox: Sandbox, user_command: str | None = None) -> None:
        super().__init__(project, sandbox, user_command)
        words = shell.tokens(self.command)
        self._flags = [word for word in words if not _PACKAGES.fullmatch(word)]
        self._packages = " ".join(word for word in words if _PACKAGES.fullmatch(word))
        if project.has("go.work") and not user_command:
            self._packages = "$(go list -m -f '{{.Path}}/...')"
        self._compiled: Path | None = None
        self._compiling = threading.Lock()

    @classmethod
    def declared_tests(cls, path: str, dirs: SandboxDirs) -> Iterable[str]:
        return re.findall(r"(?m)^func (\w+)\(", read_text(dirs.tree, path)) if path.endswith("_test.go") else ()

    def runs_nested(self, nested: Project) -> bool:
        folder = self.local(nested.settings.directory)
        return bool(re.search(rf"(?m)\s(\./)?{re.escape(folder)}/?\s*(//.*)?$", self.project.read("go.work")))

    def collects(self, path: str) -> bool:
        local = self.project.local(path) or ""
        return local.endswith("_test.go") and {"testdata", "vendor"}.isdisjoint(local.split("/"))

    def write_canary(self, values: CanaryValues, dirs: SandboxDirs, sibling: str | None) -> Canary | None:
        package = re.search(r"^package \w+", read_text(dirs.tree, sibling), re.MULTILINE) if sibling else None
        if not (sibling and package):
            return None
        body = (
            f'{package[0]}\n\nimport "testing"\n\nfunc Test{values.camel}(t *testing.T) {{\n'
            f"\tif got := {values.left} + {values.right}; got != {values.wrong} {{\n"
            f'\t\tt.Errorf("got %d, want {values.wrong}", got)\n\t}}\n}}\n'
        )
        return Canary(values.camel, {values.paths_beside(sibling)[0]: body.encode()})

    def prepare(self, execution: Execution) -> str:
        """Give each run a copy of the packages that the first run compiled, before any test could change them."""
        if len(walk(execution.dirs.home / ".cache/go-build")) > 100:  # `setup` has compiled them.
            return ""
        line = f'export GOCACHE="${{GOCACHE:-{execution.scratch("compiled")}}}"\n'
        with self._compiling:
            if self._compiled is None:
                execution.run_unrecorded(f"{line}{' '.join(self._flags)} -exec=true {self._packages}")
                self._compiled = Path(tempfile.mkdtemp(prefix="go-", dir=execution.sandbox.scratch))
                _copy_cache(execution.scratch_on_host / "compiled", self._compiled)
                return line
        _copy_cache(self._compiled, execution.scratch_on_host / "compiled")
        return line

    def execute(self, execution: Execution) -> Results:
        lines = self.prepare(execution)
        listing = execution.run_unrecorded(f"{lines}go list -e -f '{{{{.ImportPath}}}} {{{{.Dir}}}}' {self._packages}")
        found = (line.split(" ", 1) for line in listing.output.splitlines() if re.match(r"[^\s:]+ /", line))
        folders = {name: folder for name, path in found if (folder := execution.tree_path(path))}
        if listing.exit_code and not folders:
            execution.record(listing.output, listing.exit_code)
            raise execution.no_report()
        files = execution.selected_files()
        chosen = {posixpath.dirname(file) or "." for file in files or ()}
        wanted = [name for name, folder in folders.items() if files is None or folder in chosen]
        run = _GoRun(execution, f"{lines}{' '.join(self._flags)}", folders)
        return run.results(wanted) if wanted else Results()


@dataclass
class GoTest:
    status: Status | None = None
    paused: bool = False
    unsteady: bool = False
    seconds: float = 0
    output: list[str] = field(default_factory=list)


@dataclass
class GoPackage:
    status: Status | None = None
    tests: dict[str, GoTest] = field(default_factory=dict)
    output: list[str] = field(default_factory=list)
    timed_out: bool = False
    closed: bool = False
    completed: bool = False  # The test program came to its own last line, so no panic or exit cut it short.

    def add(self, event: dict[str, str]) -> None:
        action, output = event["Action"], event.get("Output", "")
        self.timed_out |= output.startswith("panic: test timed out")
        # After a test that exits, Go gives the package's own result the name of that test.
        self.closed |= bool(re.match(rf"(ok  |FAIL)\t{re.escape(event['Package'])}\s", output))
        if "Test" not in event or self.closed:
            self.status = _ENDINGS.get(action, self.status)
            self.completed |= output in ("PASS\n", "FAIL\n")
            self.output.append(output)
            return
        test = self.tests.setdefault(event["Test"], GoTest())
        if action in _ENDINGS:
            test.unsteady |= test.status not in (None, _ENDINGS[action])  # Under `-count`.
            test.status, test.seconds = _ENDINGS[action], float(event.get("Elapsed", 0))
        elif action in ("pause", "cont"):
            test.paused = action == "pause"
        elif not output.startswith("=== "):
            test.output.append(output)


class _GoRun:
    """The calls of `go test` that one run needs. `folders` has the folder of each package."""

    def __init__(self, execution: Execution, command: str, folders: dict[str, str]) -> None:
        self._execution, self._command, self._folders = execution, command, folders
        self._last_results: dict[str, Status | None] = {}
        self._files: dict[str, list[str]] = {}
        for file in execution.files:
            if file.endswith("_test.go"):
                self._files.setdefault(posixpath.dirname(file) or ".", []).append(file)

    def results(self, names: Sequence[str]) -> Results:
        execution = self._execution
        only = sorted({selector.partition("/")[0] for selector in execution.selected_tests()})
        profile = f"-coverpkg=./... -coverprofile={quote(execution.scratch('profile'))}" if execution.cover else ""
        packages = self._test(names, only, profile)
        missed = uncovered(execution, self._line_hits()) if execution.cover else None
        cases = [case for name in names for case in self._cases(name, packages[name], only)]
        statuses = {*self._last_results.values(), *(case.status for case in cases)}
        return Results(cases, missed, exit_code=int(Status.FAILED in statuses))

    def _line_hits(self) -> Iterator[LineHit]:
        for file, first, last, count in _PROFILE_LINE.findall(self._execution.scratch_text("profile")):
            package, name = posixpath.split(file)
            path = f"{self._execution.inside.tree}/{self._folders.get(package, package)}/{name}"
            yield from ((path, line, count != "0") for line in range(int(first), int(last) + 1))

    def _test(self, names: Sequence[str], only: Sequence[str], flags: str) -> dict[str, GoPackage]:
        execution = self._execution
        selection = quote(f"-run=^({'|'.join(only)})$") if only else ""
        count = "" if "-count" in self._command else "-count=1"
        timeout = f"-timeout={execution.short_test_timeout:f}s"
        execution.run(
            f"{self._command} -json -failfast=false {count} {timeout} {flags} {selection} "
            f"{' '.join(map(quote, names))} > {quote(execution.scratch('events'))}"
        )
        packages, printed = _read_events(execution.scratch_text("events"))
        execution.record(printed)
        if not packages:
            raise execution.no_report()
        if any(name not in packages or packages[name].status is None for name in names):
            raise NoEvidence("`go test` ended before it had reported on every package.")
        self._last_results |= {name: package.status for name, package in packages.items()}
        return packages

    def _cases(self, name: str, package: GoPackage, only: Sequence[str]) -> Iterator[Case]:
        files = self._files.get(self._folders[name], [])
        if package.status == Status.FAILED and not package.tests:
            message = "".join(package.output + self._execution.outputs[:1])
            yield from load_errors(files, message) or [Case(name, Status.FAILED, clip(message), load_error=True)]
            return
        tree = self._execution.dirs.tree
        functions = {function: file for file in files for function in _TEST_FUNCTION.findall(read_text(tree, file))}
        wanted = [function for function in only or functions if function != "TestMain"]
        for test_name, test in self._run_remaining(name, package, wanted).items():
            status = test.status or Status.FAILED
            message = "" if status == Status.PASSED else clip("".join(test.output)) or "It did not finish."
            file = functions.get(test_name.partition("/")[0])
            yield Case(f"{name}::{test_name}", status, message, file, False, test.unsteady, test_name)

    def _run_remaining(self, name: str, package: GoPackage, wanted: Sequence[str]) -> dict[str, GoTest]:
        """Run the tests that have no result again, one at a time, until each has one."""
        tests: dict[str, GoTest] = {}
        alone = False
        while True:
            settled = self._settled(package, alone)
            tests |= settled
            left = [function for function in wanted if function not in tests]
            if package.completed or not package.tests or not left:
                return tests
            if alone and not settled:
                raise NoEvidence(f"The tests of {name} end early, and no one test is the cause.")
            package, alone = self._test([name], left, "-parallel=1")[name], True

    def _settled(self, package: GoPackage, alone: bool) -> dict[str, GoTest]:
        """Return the tests with a result, and the test that ended the program if it is certain which that was."""
        top = {name: test for name, test in package.tests.items() if "/" not in name}
        running = [name for name, test in top.items() if test.status is None and not test.paused]
        # The time limit is the package's: a test that it stops may only have started late.
        late = package.timed_out and sum(test.seconds for test in top.values()) > self._execution.short_test_timeout / 5
        panicked = any(line.startswith("panic: ") for test in top.values() if test.status for line in test.output)
        to_blame = running if (alone or len(running) == 1) and not late and not panicked else []
        done = {name for name, test in top.items() if test.status or name in to_blame}
        unpaused = {name: test for name, test in package.tests.items() if test.status or not test.paused}
        return {name: test for name, test in unpaused.items() if name.partition("/")[0] in done}


def _copy_cache(source: Path, target: Path) -> None:
    for name in walk(source):
        if name.endswith(("-a", "-d")) and not (source / name).is_symlink():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source / name, target / name)


def _read_events(text: str) -> tuple[dict[str, GoPackage], str]:
    """Read `go test -json`. Return the packages by import path, and the output as `go test` would have printed it."""
    packages: dict[str, GoPackage] = {}
    builds: dict[str, list[str]] = {}
    printed = []
    for line in filter(None, text.split("\n")):
        event = json.loads(line) if line.startswith("{") else {"Output": f"{line}\n"}
        output = event.get("Output", "")
        if not re.match(r"\s*(=== |--- PASS)", output):
            printed.append(output)
        if "Package" in event:
            package = packages.setdefault(event["Package"], GoPackage())
            package.output += builds.get(event.get("FailedBuild", ""), [])
            package.add(event)
        elif "ImportPath" in event:
            builds.setdefault(event["ImportPath"], []).append(output)
        elif unbuilt := re.match(r"FAIL\s+(\S+) \[(build|setup) failed\]", output):  # Before Go 1.24.
            packages.setdefault(unbuilt[1], GoPackage()).status = Status.FAILED
    return packages, "".join(printed)
