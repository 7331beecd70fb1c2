"""`go test`. A panic or a hang ends a package's whole program, so the tests that it hid are run again."""

import posixpath
import re
import shutil
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from shlex import quote

from bot.core import shell
from bot.core.sandbox_dirs import SandboxDirs
from bot.languages.go.events import Package, Test, read_events
from bot.sandbox.protocol import Sandbox
from bot.suites.call import Call, read_text, walk
from bot.suites.canary import Seed
from bot.suites.cases import NoEvidence, clip, load_errors
from bot.suites.coverage import go_profile, uncovered
from bot.suites.project import Project
from bot.suites.protocol import Canary, Case, Status
from bot.suites.runner import Runner

_TEST_FUNCTION = re.compile(r"^func ((?:Test|Example|Fuzz)\w*)\(", re.MULTILINE)
_PACKAGES = re.compile(r"\.\.?(/.*)?|.*/\.\.\.")


class GoRunner(Runner):
    name = "go"

    def __init__(self, project: Project, sandbox: Sandbox, given: str | None = None) -> None:
        super().__init__(project, sandbox, given)
        words = shell.tokens(self.command)
        self._flags = [word for word in words if not _PACKAGES.fullmatch(word)]
        self._packages = " ".join(word for word in words if _PACKAGES.fullmatch(word))
        if project.has("go.work") and not given:
            self._packages = "$(go list -m -f '{{.Path}}/...')"
        self._compiled: tempfile.TemporaryDirectory[str] | None = None
        self._compiling = threading.Lock()

    @property
    def command(self) -> str:
        return self.given or "go test ./..."

    def collects(self, path: str) -> bool:
        local = self.project.local(path) or ""
        return local.endswith("_test.go") and {"testdata", "vendor"}.isdisjoint(local.split("/"))

    def write_canary(self, seed: Seed, dirs: SandboxDirs, sibling: str | None) -> Canary | None:
        package = re.search(r"^package \w+", read_text(dirs, sibling), re.MULTILINE) if sibling else None
        if not (sibling and package):
            return None
        body = (
            f'{package[0]}\n\nimport "testing"\n\nfunc Test{seed.camel}(t *testing.T) {{\n'
            f"\tif got := {seed.left} + {seed.right}; got != {seed.wrong} {{\n"
            f'\t\tt.Errorf("got %d, want {seed.wrong}", got)\n\t}}\n}}\n'
        )
        return Canary(seed.camel, {seed.beside(sibling)[0]: body.encode()})

    def prepare(self, call: Call) -> str:
        """Every site has a new home. The first run's compiled packages are kept, before any test can touch them."""
        if len(walk(call.dirs.home / ".cache/go-build")) > 100:  # `setup` has compiled them.
            return ""
        line = f'export GOCACHE="${{GOCACHE:-{call.scratch("compiled")}}}"\n'
        with self._compiling:
            if self._compiled is None:
                call.aside(f"{line}{' '.join(self._flags)} -exec=true {self._packages}")
                self._compiled = tempfile.TemporaryDirectory(prefix="miracle-go-")
                _copy_cache(call.on_host("compiled"), Path(self._compiled.name))
                return line
        _copy_cache(Path(self._compiled.name), call.on_host("compiled"))
        return line

    def execute(self, call: Call) -> list[Case]:
        lines = self.prepare(call)
        listing = call.aside(f"{lines}go list -e -f '{{{{.ImportPath}}}} {{{{.Dir}}}}' {self._packages}")
        found = (line.split(" ", 1) for line in listing.output.splitlines() if re.match(r"[^\s:]+ /", line))
        folders = {name: folder for name, path in found if (folder := call.tree_path(path))}
        if listing.exit_code and not folders:
            call.outputs.append(listing.output)
            call.exit_code = listing.exit_code
            raise call.no_report()
        files = call.selected_files()
        chosen = {posixpath.dirname(file) or "." for file in files or ()}
        wanted = [name for name, folder in folders.items() if files is None or folder in chosen]
        session = _Session(call, f"{lines}{' '.join(self._flags)}", folders)
        return session.run(wanted) if wanted else []


class _Session:
    def __init__(self, call: Call, command: str, folders: dict[str, str]) -> None:
        self._call, self._command, self._folders = call, command, folders
        self._last_results: dict[str, Status | None] = {}
        self._files: dict[str, list[str]] = {}
        for file in call.files:
            if file.endswith("_test.go"):
                self._files.setdefault(posixpath.dirname(file) or ".", []).append(file)

    def run(self, names: Sequence[str]) -> list[Case]:
        call = self._call
        only = sorted({selector.partition("/")[0] for selector in call.single_tests()})
        profile = f"-coverpkg=./... -coverprofile={quote(call.scratch('profile'))}" if call.cover else ""
        packages = self._test(names, only, profile)
        if call.cover:
            hits = go_profile(call.get_text("profile"))
            call.uncovered = uncovered(call, ((self._source(file), line, ran) for file, line, ran in hits))
        cases = [case for name in names for case in self._cases(name, packages[name], only)]
        call.exit_code = int(Status.FAILED in self._last_results.values())
        call.note_failures(cases)
        return cases

    def _source(self, file: str) -> str:
        package, name = posixpath.split(file)
        return f"{self._call.inside.tree}/{self._folders.get(package, package)}/{name}"

    def _test(self, names: Sequence[str], only: Sequence[str], flags: str) -> dict[str, Package]:
        call = self._call
        selection = quote(f"-run=^({'|'.join(only)})$") if only else ""
        count = "" if "-count" in self._command else "-count=1"
        call.shell(
            f"{self._command} -json -failfast=false {count} -timeout={call.short_test_timeout:f}s {flags} {selection} "
            f"{' '.join(map(quote, names))} > {quote(call.scratch('events'))}"
        )
        packages, printed = read_events(call.get_text("events"))
        call.outputs.append(printed)
        if not packages:
            raise call.no_report()
        if any(name not in packages or packages[name].status is None for name in names):
            raise NoEvidence("`go test` ended before it had reported on every package.")
        self._last_results |= {name: package.status for name, package in packages.items()}
        return packages

    def _cases(self, name: str, package: Package, only: Sequence[str]) -> Iterator[Case]:
        files = self._files.get(self._folders[name], [])
        functions = {f: file for file in files for f in _TEST_FUNCTION.findall(read_text(self._call.dirs, file))}
        if package.status == Status.FAILED and not package.tests:
            message = "".join(package.output + self._call.outputs[:1])
            yield from load_errors(files, message) or [Case(name, Status.FAILED, clip(message), load_error=True)]
            return
        wanted = [function for function in only or functions if function != "TestMain"]
        for test_name, test in self._to_the_end(name, package, wanted).items():
            status = test.status or Status.FAILED
            message = "" if status == Status.PASSED else clip("".join(test.output)) or "It did not finish."
            file = functions.get(test_name.partition("/")[0])
            yield Case(f"{name}::{test_name}", status, message, file, False, test.unsteady, test_name)

    def _to_the_end(self, name: str, package: Package, wanted: Sequence[str]) -> dict[str, Test]:
        tests: dict[str, Test] = {}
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

    def _settled(self, package: Package, alone: bool) -> dict[str, Test]:
        """The tests with a result, and the one that ended the program if it is sure which that was."""
        top = {name: test for name, test in package.tests.items() if "/" not in name}
        running = [name for name in package.running() if name in top]
        # The time limit is the package's: a test that it stops may only have started late.
        late = package.timed_out and sum(test.seconds for test in top.values()) > self._call.short_test_timeout / 5
        panicked = any(line.startswith("panic: ") for test in top.values() if test.status for line in test.output)
        to_blame = running if (alone or len(running) == 1) and not late and not panicked else []
        done = {name for name, test in top.items() if test.status or name in to_blame}
        return {
            name: test
            for name, test in package.tests.items()
            if name.partition("/")[0] in done and (test.status or not test.paused)
        }


def _copy_cache(source: Path, target: Path) -> None:
    for name in walk(source):
        if name.endswith(("-a", "-d")) and not (source / name).is_symlink():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source / name, target / name)
