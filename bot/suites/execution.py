"""One run of a suite, while it lasts: its commands, its time limit and its files."""

import json
import os
import posixpath
import re
import secrets
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from bot.core.sandbox_dirs import SandboxDirs
from bot.sandbox.protocol import Finished, Sandbox
from bot.suites.cases import REPORT_LIMIT, CannotStart, Case, NoEvidence, ReportTooLarge, Selection, Status
from bot.suites.pace import Pace
from bot.suites.project import Project
from bot.workspace import PathError, read_inside, write_inside

NOT_FOUND = (126, 127)  # The shell's exit codes for a program that it cannot start.
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_NOT_THE_PROJECT = frozenset({".git", "node_modules", "__pycache__", "site-packages", ".tox", ".nox", ".gradle"})


@dataclass
class Execution:
    """Runs a runner's shell commands in the sandbox, and records their output.

    It has a scratch folder outside the tree, for helper scripts and reports.
    """

    project: Project
    sandbox: Sandbox
    dirs: SandboxDirs
    selection: Selection
    cover: Sequence[str]  # The files whose coverage is wanted.
    timeout: float
    test_timeout: float
    command: str  # This and the next are those of the `SuiteRunner`.
    start_error: str
    pace: Pace | None = None
    grace: float = 0  # The seconds that a runner gets to stop by itself, past the time limit.

    def __post_init__(self) -> None:
        # For runners that may have to wait twice to learn which test hangs.
        self.short_test_timeout = min(self.test_timeout, self.timeout / 4)
        self.inside = self.sandbox.inside(self.dirs)  # The folders as commands see them.
        self.outputs: list[str] = []
        self.exit_code = 0
        self.timed_out = self.may_split = False
        self.memory = 0
        self.stale: str | None = None  # Why the tests did not run the tree's code. A helper writes it to `stale.txt`.
        self._started = time.monotonic()
        self.has_earlier_deadline = bool(self.pace and self.pace.deadline < self._started + self.timeout)
        self._folder = secrets.token_hex(6)  # New for each run, so nothing in it can be from an earlier run.
        self.scratch_on_host = self.dirs.exchange / self._folder
        self._temporary_folders = f"{self.inside.tree}/", f"{self.scratch()}/"
        self.write_scratch("started")

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    @property
    def seconds_left(self) -> float:
        return min(self.timeout - self.seconds, self.pace.deadline - time.monotonic() if self.pace else self.timeout)

    @property
    def seconds_to_stop(self) -> float | None:
        """When the runner should stop by itself, if a part of the run is of use."""
        return self.seconds_left if self.grace else None

    @property
    def output(self) -> str:
        return self.cleaned("".join(self.outputs))

    def run(self, command: str) -> Finished:
        """Run a command in the test directory, and record its output and exit code."""
        return self.record_run(self.run_unrecorded(command))

    def record_run(self, finished: Finished) -> Finished:
        self.record(finished.output, finished.exit_code)
        self.stale = self.scratch_text("stale.txt")[:500] or self.stale
        return finished

    def run_unrecorded(self, command: str) -> Finished:
        """Run a command that is no part of the result, such as one that lists packages."""
        directory = self.project.settings.directory
        if not (self.dirs.tree / directory).is_dir():
            raise CannotStart(f"There is no folder `{directory}` to run the tests in. Correct `test.directory`.")
        left = max(self.seconds_left + self.grace, 0.1)
        with self.pace.attached(self.dirs.exchange, self._folder) if self.pace else nullcontext():
            finished = self.sandbox.run(command, self.dirs, timeout=left, directory=directory)
        self.memory = max(self.memory, finished.memory)
        if finished.timed_out:
            self.outputs.append(finished.output)
            self.exit_code, self.timed_out = finished.exit_code, True
            if self.has_earlier_deadline:
                raise NoEvidence(f"The tests were still running after {self.seconds:.0f} s, when their time was up.")
            raise NoEvidence(
                f"The tests did not finish within {self.timeout:g} s. One may hang; if not, raise `test.timeout`."
            )
        return finished

    def record(self, output: str, exit_code: int = 0) -> None:
        """Add to the run's output. The first exit code other than 0 becomes the run's."""
        self.outputs.append(output)
        self.exit_code = self.exit_code or exit_code

    def record_failures(self, cases: Iterable[Case]) -> None:
        """Fail the run if a test failed. Some tools exit with 0 when they are told to go on after a failure."""
        self.exit_code = self.exit_code or int(any(case.status == Status.FAILED for case in cases))

    def record_pace(self, *, is_late: bool, may_split: bool) -> None:
        self.timed_out, self.may_split = is_late, may_split

    def record_command(self, command: str) -> None:
        """Correct the command that people are shown, if the tree under test needs another."""
        self.command = command

    def no_report(self) -> NoEvidence:
        """Return the error to raise if the command wrote no report."""
        last_line = "".join(self.output.strip().splitlines()[-1:])[:300]
        if self.exit_code in NOT_FOUND or (self.start_error and re.search(self.start_error, last_line)):
            return CannotStart(
                f"The test command `{self.command}` cannot start: {last_line or 'not found'}. "
                "Install what it needs in `setup` or before Miracle runs, or correct `test.command`."
            )
        ending = f" It ended with: {last_line}" if last_line else ""
        return NoEvidence(f"The test command exited with {self.exit_code} and wrote no report.{ending}")

    def scratch(self, name: str = "") -> str:
        """Return the path at which commands see a file of the scratch folder."""
        return str(self.inside.exchange / self._folder / name)

    def write_scratch(self, name: str, content: str | bytes = b"") -> str:
        """Write a file, and return the path at which commands see it."""
        data = content.encode(errors="surrogateescape") if isinstance(content, str) else content
        write_inside(self.dirs.exchange, f"{self._folder}/{name}", data)
        return self.scratch(name)

    def add_helpers(self, *scripts: Path, **options: object) -> None:
        """Copy helper scripts into the scratch folder. They find the options beside them, in `options.json`."""
        for script in scripts:
            self.write_scratch(script.name, script.read_bytes())
        self.write_scratch("options.json", json.dumps(options))

    def scratch_bytes(self, name: str) -> bytes | None:
        return read_report_file(self.dirs.exchange, f"{self._folder}/{name}")

    def scratch_text(self, name: str) -> str:
        return (self.scratch_bytes(name) or b"").decode(errors="replace")

    def scratch_json(self, name: str) -> Any:
        """Read a JSON report. Raises `NoEvidence` if there is none."""
        if (content := self.scratch_bytes(name)) is None:
            raise self.no_report()
        return json.loads(content.decode(errors="replace"))

    def read(self, local: str) -> str:
        """Read a file of the tree under test, by its path from the test directory."""
        return read_text(self.dirs.tree, self.project.rooted(local))

    def exists(self, path: str) -> bool:
        return os.path.isfile(self.dirs.tree / path)  # noqa: PTH113 - Path.is_file raises for a name too long.

    @cached_property
    def files(self) -> list[str]:
        """The files of the tree under test."""
        return walk(self.dirs.tree)

    def selected_files(self, wanted: Callable[[str], bool] = bool) -> list[str] | None:
        """Return the files to run. None means all of them, which is needed if a selected case has no file."""
        files = [*self.selection.files, *(case.file or "" for case in self.selection.cases)]
        if not files or not all(files):
            return None
        return sorted({file for file in files if self.exists(file) and wanted(file)})

    def selected_tests(self) -> list[str]:
        """Return the selectors of the selected cases. Empty if whole files must run."""
        selectors = [case.selector for case in self.selection.cases]
        return [] if self.selection.files or not all(selectors) else list(dict.fromkeys(selectors))

    def tree_path(self, path: str) -> str | None:
        """Turn a path that a command printed into one from the repository's root. None if it is outside the tree."""
        seen = posixpath.normpath(posixpath.join(self.inside.tree, self.project.settings.directory, path))
        prefix = f"{self.inside.tree}/"
        return seen.removeprefix(prefix) if seen.startswith(prefix) else "." if f"{seen}/" == prefix else None

    def cleaned(self, text: str) -> str:
        """Remove colours, and the paths that differ from run to run."""
        for folder in self._temporary_folders:
            text = text.replace(folder, "")
        return _COLOUR.sub("", text) if "\x1b" in text else text


def read_report_file(root: Path, relative: str) -> bytes | None:
    path = root / relative
    if os.path.isfile(path) and path.lstat().st_size > REPORT_LIMIT:  # noqa: PTH113
        raise ReportTooLarge
    return read_inside(root, relative, REPORT_LIMIT)


def read_text(root: Path, path: str, limit: int = REPORT_LIMIT) -> str:
    """Read a file below a folder. Return "" if it is missing, a link, outside the folder or too large."""
    try:
        return (read_inside(root, path, limit) or b"").decode("utf-8-sig", "replace")
    except PathError:
        return ""


def walk(root: Path) -> list[str]:
    """List the files below a folder, without installed packages. Links to folders are not followed."""
    found: list[str] = []
    for folder, folders, names in () if root.is_symlink() else os.walk(root):
        folders[:] = [name for name in folders if name not in _NOT_THE_PROJECT and "pyvenv.cfg" not in names]
        prefix = folder[len(str(root)) + 1 :]
        found.extend(posixpath.join(prefix, name) for name in names)
    return sorted(found)
