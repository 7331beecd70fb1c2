"""The only way in which the workspace calls git: no hooks, no network, no prompts and nobody's configuration."""

import errno
import os
import re
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Self

from bot.core.errors import MiracleError, SetupError

_ISOLATION = {
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_ALLOW_PROTOCOL": "none",  # A partial clone would fetch what it lacks, with commands from its configuration.
    "GIT_FLUSH": "0",  # Else each line of a long answer is a write of its own.
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    "LC_ALL": "C",
}
_OPTIONS = ("--no-pager", "-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}")


class GitError(MiracleError):
    """git refused. The message is its own."""


@dataclass(frozen=True)
class Git:
    folder: Path  # Naming it skips git's search, and with it the refusal of a checkout that another user owns.
    work_tree: Path | None = None
    variables: Mapping[str, str] = field(default_factory=dict)

    def within(self, work_tree: Path) -> Self:
        return replace(self, work_tree=work_tree)

    def given(self, **variables: str) -> Self:
        return replace(self, variables={**self.variables, **variables})

    def run(self, *arguments: str, stdin: bytes = b"", accept: tuple[int, ...] = (0,)) -> bytes:
        with self._start(arguments, subprocess.PIPE, subprocess.PIPE) as process:
            output, errors = process.communicate(stdin)
        if process.returncode in accept:
            return output
        message = errors.decode(errors="replace").strip()[-2000:]
        if "No space left on device" in message or "Out of diskspace" in message:
            raise _full_disk()
        if re.search(r"unable to read (sha1 file|[0-9a-f]{40})", message):
            message += ". If the clone is partial, make it without `--filter`: Miracle downloads nothing into it."
        raise GitError(f"git {arguments[0]} failed: {message}")

    def text(self, *arguments: str, stdin: bytes = b"", accept: tuple[int, ...] = (0,)) -> str:
        return os.fsdecode(self.run(*arguments, stdin=stdin, accept=accept)).removesuffix("\n")

    def fields(self, *arguments: str, stdin: bytes = b"", accept: tuple[int, ...] = (0,)) -> list[str]:
        """The output of a command that was given `-z`."""
        return os.fsdecode(self.run(*arguments, stdin=stdin, accept=accept)).split("\0")[:-1]

    @contextmanager
    def stream(self, *arguments: str, stdin: bytes = b"") -> Iterator[IO[bytes]]:
        """Output that may be too large to hold, or that the caller may not read to its end."""
        with tempfile.TemporaryFile() as source:
            source.write(stdin)
            source.seek(0)
            with self._start(arguments, source, subprocess.DEVNULL) as process:
                assert process.stdout
                yield process.stdout

    @contextmanager
    def _start(
        self, arguments: Iterable[str], stdin: int | IO[bytes], stderr: int
    ) -> Iterator[subprocess.Popen[bytes]]:
        variables = {**_ISOLATION, "GIT_DIR": str(self.folder), **self.variables}
        if self.work_tree:
            variables["GIT_WORK_TREE"] = str(self.work_tree)
        try:
            process = subprocess.Popen(
                ["git", *_OPTIONS, *arguments],
                cwd=self.work_tree or "/",
                env=variables,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=stderr,
            )
        except FileNotFoundError as error:
            if error.filename != "git":
                raise
            raise SetupError("git is not on PATH. Install it, then try again.") from error
        with process:
            try:
                yield process
            finally:
                process.kill()


def path_outside(repository: Path) -> str:
    """PATH without the folders in which the repository could have put a `git` of its own."""
    entries = (entry for entry in os.get_exec_path() if Path(entry).is_absolute())
    return os.pathsep.join(entry for entry in entries if not Path(entry).is_relative_to(repository))


def joined(items: Iterable[str], end: str = "\0") -> bytes:
    return os.fsencode("".join(item + end for item in items))


def _full_disk() -> MiracleError:
    return MiracleError(
        f"The disk that holds {tempfile.gettempdir()} is full. Free some space, or point TMPDIR at a larger disk."
    )


@contextmanager
def disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise _full_disk() from error
        raise MiracleError(f"The checkout cannot be copied: {error}. Check that file's permissions.") from error
