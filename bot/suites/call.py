"""One run of a suite: its commands, its clock and the files that it leaves."""

import json
import os
import posixpath
import re
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from bot.core.rendering import template_path
from bot.core.sandbox_dirs import SandboxDirs
from bot.sandbox.protocol import Finished, Sandbox
from bot.suites.cases import CannotStart, NoEvidence
from bot.suites.junit import REPORT_LIMIT, too_large
from bot.suites.project import Project
from bot.suites.protocol import Case, Selection, Status
from bot.workspace import PathError, read_inside, write_inside

NOT_FOUND = (126, 127)
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_NOT_THE_PROJECT = frozenset({".git", "node_modules", "__pycache__", "site-packages", ".tox", ".nox", ".gradle"})


class TimedOut(NoEvidence):
    pass


class Call:
    def __init__(
        self,
        project: Project,
        sandbox: Sandbox,
        dirs: SandboxDirs,
        selection: Selection,
        timeout: float,
        test_timeout: float,
        cover: Sequence[str],
    ) -> None:
        self.project, self.dirs, self.selection = project, dirs, selection
        self.timeout, self.test_timeout, self.cover = timeout, test_timeout, cover
        self.short_test_timeout = min(test_timeout, timeout / 4)  # Where it may take two waits to see which test hangs.
        self.started = time.monotonic()
        self.inside = sandbox.inside(dirs)
        self.outputs: list[str] = []
        self.exit_code = 0
        self.command = ""
        self.stale: str | None = None
        self.uncovered: Mapping[str, frozenset[int]] | None = None
        self._sandbox = sandbox
        self._folder = secrets.token_hex(6)  # New for each run, so nothing in it can be an earlier run's.
        self.put("started")

    def shell(self, command: str) -> Finished:
        """Run tests. The first exit code other than 0 becomes the run's."""
        finished = self.aside(command)
        self.outputs.append(finished.output)
        self.exit_code = self.exit_code or finished.exit_code
        return finished

    def aside(self, command: str) -> Finished:
        """Run something in the test directory that is no part of the result."""
        directory = self.project.settings.directory
        if not (self.dirs.tree / directory).is_dir():
            raise CannotStart(f"There is no folder `{directory}` to run the tests in. Correct `test.directory`.")
        left = max(self.timeout - (time.monotonic() - self.started), 0.1)
        finished = self._sandbox.run(command, self.dirs, timeout=left, directory=directory)
        if finished.timed_out:
            self.outputs.append(finished.output)
            self.exit_code = finished.exit_code
            raise TimedOut(
                f"The tests did not finish within {self.timeout:g} s. One may hang; if not, raise `test.timeout`."
            )
        return finished

    @property
    def output(self) -> str:
        return self.plain("".join(self.outputs))

    def note_failures(self, cases: Sequence[Case]) -> None:
        """For a tool that we told to go on after a failure, and that then calls itself a success."""
        self.exit_code = self.exit_code or int(any(case.status == Status.FAILED for case in cases))

    def no_report(self) -> NoEvidence:
        last_words = "".join(self.output.strip().splitlines()[-1:])[:300]
        if self.exit_code in NOT_FOUND or re.search(r"python[\d.]*: (No module named|can't open file)", last_words):
            return CannotStart(
                f"The test command `{self.command}` cannot start: {last_words or 'not found'}. "
                "Install what it needs in `setup` or before Miracle runs, or correct `test.command`."
            )
        ending = f" It ended with: {last_words}" if last_words else ""
        return NoEvidence(f"The test command exited with {self.exit_code} and wrote no report.{ending}")

    def scratch(self, name: str = "") -> str:
        """Where commands see a file of this run."""
        return str(self.inside.exchange / self._folder / name)

    def put(self, name: str, content: str | bytes = b"") -> str:
        data = content.encode(errors="surrogateescape") if isinstance(content, str) else content
        write_inside(self.dirs.exchange, f"{self._folder}/{name}", data)
        return self.scratch(name)

    def lend(self, *names: str, **orders: object) -> None:
        """Put helpers from templates/suites beside the `orders.json` that they read."""
        for name in names:
            self.put(name, template_path(f"suites/{name}").read_bytes())
        self.put("orders.json", json.dumps(orders))

    def get(self, name: str) -> bytes | None:
        return read_limited(self.dirs.exchange, f"{self._folder}/{name}")

    def get_text(self, name: str) -> str:
        return (self.get(name) or b"").decode(errors="replace")

    def on_host(self, name: str) -> Path:
        return self.dirs.exchange / self._folder / name

    def get_all(self, name: str) -> list[bytes]:
        """The file, or the XML files in it if the command made it a folder."""
        names = [f"{name}/{path}" for path in walk(self.on_host(name)) if path.endswith(".xml")] or [name]
        return [content for name in names if (content := self.get(name)) is not None]

    def get_json(self, name: str) -> Any:
        if (content := self.get(name)) is None:
            raise self.no_report()
        return json.loads(content.decode(errors="replace"))

    def read(self, local: str) -> str:
        """A file of the tree under test, by its path from the test directory."""
        return read_text(self.dirs, self.project.rooted(local))

    def exists(self, path: str) -> bool:
        return os.path.isfile(self.dirs.tree / path)  # noqa: PTH113 - Path.is_file raises for a name too long.

    @cached_property
    def files(self) -> list[str]:
        return walk(self.dirs.tree)

    def selected_files(self, wanted: Callable[[str], bool] = bool) -> list[str] | None:
        """The files to run; None for all of them, as when a selected case does not know its file."""
        files = [*self.selection.files, *(case.file or "" for case in self.selection.cases)]
        if not files or not all(files):
            return None
        return sorted({file for file in files if self.exists(file) and wanted(file)})

    def single_tests(self) -> list[str]:
        """The selectors, if single tests are all that is wanted."""
        selectors = [case.selector for case in self.selection.cases]
        return [] if self.selection.files or not all(selectors) else list(dict.fromkeys(selectors))

    def tree_path(self, path: str) -> str | None:
        """A path that a command printed, from the repository's root. None if it is not in the tree."""
        seen = posixpath.normpath(posixpath.join(self.inside.tree, self.project.settings.directory, path))
        prefix = f"{self.inside.tree}/"
        return seen.removeprefix(prefix) if seen.startswith(prefix) else "." if f"{seen}/" == prefix else None

    def plain(self, text: str) -> str:
        """Without colours, or the paths that differ from run to run."""
        for folder in self._temporary:
            text = text.replace(folder, "")
        return _COLOUR.sub("", text) if "\x1b" in text else text

    @cached_property
    def _temporary(self) -> tuple[str, str]:
        return f"{self.inside.tree}/", f"{self.scratch()}/"


def read_limited(root: Path, relative: str) -> bytes | None:
    path = root / relative
    if os.path.isfile(path) and path.lstat().st_size > REPORT_LIMIT:  # noqa: PTH113
        raise too_large()
    return read_inside(root, relative, REPORT_LIMIT)


def read_text(dirs: SandboxDirs, path: str) -> str:
    """Empty for what is missing, a link, outside the tree or too large."""
    try:
        return (read_inside(dirs.tree, path, REPORT_LIMIT) or b"").decode("utf-8-sig", "replace")
    except PathError:
        return ""


def walk(root: Path) -> list[str]:
    """The files below a folder, without installed packages, and never through a link."""
    found: list[str] = []
    for folder, folders, names in () if root.is_symlink() else os.walk(root):
        folders[:] = [name for name in folders if name not in _NOT_THE_PROJECT and "pyvenv.cfg" not in names]
        prefix = folder[len(str(root)) + 1 :]
        found.extend(posixpath.join(prefix, name) for name in names)
    return sorted(found)
