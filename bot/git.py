"""Runs git. Every call of git in Miracle goes through this module, and none runs a hook or shows a prompt."""

import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Self

from bot.core.errors import DiskFull, MiracleError, SetupError, SizeLimit
from bot.core.scratch import is_full

_OPTIONS = ("--no-pager", "-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}")
_VARIABLES = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": "", "LC_ALL": "C"}
_OFFLINE_VARIABLES = {
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_ALLOW_PROTOCOL": "none",  # A partial clone would fetch what it lacks, with commands from its configuration.
    "GIT_FLUSH": "0",  # Else each line of a long answer is a separate write.
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_OPTIONAL_LOCKS": "0",
}
_ONLINE_CONFIG = {
    "credential.helper": "",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "safe.directory": "*",  # In a container job the checkout belongs to another user.
    "http.followRedirects": "false",  # The token would be sent to the new address too.
    "http.lowSpeedLimit": "1",
    "http.lowSpeedTime": "60",
}


class GitError(MiracleError):
    """A git command failed. `detail` is the end of git's own message, on one line."""

    def __init__(self, command: str, message: str) -> None:
        message = " ".join(message.split())
        self.detail = message[-500:]
        super().__init__(f"`git {command}` failed: {message[-2000:]}")


@dataclass(frozen=True)
class Git:
    """git for one repository. Make it with `offline` or `online`; the other methods return changed copies."""

    folder: Path
    cwd: Path
    variables: Mapping[str, str] = field(repr=False)  # The whole environment.
    config: Mapping[str, str] = field(default_factory=dict, repr=False)
    timeout: float | None = None

    @classmethod
    def offline(cls, git_dir: Path, path: str) -> Self:
        """For untrusted content: no network, no system or user configuration, and no variable of ours but `path`.

        Naming the git folder skips git's search for it, and so also its refusal of another user's checkout.
        """
        return cls(git_dir, Path("/"), {**_VARIABLES, **_OFFLINE_VARIABLES, "GIT_DIR": str(git_dir), "PATH": path})

    @classmethod
    def online(cls, folder: Path) -> Self:
        """For the repository that holds `folder`. Proxies, certificates and SSH work; the user's config is ignored."""
        inherited = {name: value for name, value in os.environ.items() if not re.match("GIT_(?!SSL_)", name)}
        return cls(folder, folder, inherited | _VARIABLES, _ONLINE_CONFIG, timeout=900)

    @property
    def _is_offline(self) -> bool:
        return "GIT_NO_LAZY_FETCH" in self.variables

    def within(self, work_tree: Path) -> Self:
        return replace(self, cwd=work_tree).with_variables(GIT_WORK_TREE=str(work_tree))

    def with_variables(self, **variables: str) -> Self:
        return replace(self, variables={**self.variables, **variables})

    def with_config(self, config: Mapping[str, str]) -> Self:
        """Safe for a token: it travels in the environment, which other users cannot read, unlike the arguments."""
        return replace(self, config={**self.config, **config})

    def with_timeout(self, seconds: float) -> Self:
        return replace(self, timeout=seconds)

    def run(self, *arguments: str, stdin: bytes = b"", accept: Collection[int] = (0,)) -> bytes:
        """Return the command's output. Raise `GitError` if it times out, or its exit code is not in `accept`."""
        with self._start(arguments, subprocess.PIPE, subprocess.PIPE) as process:
            try:
                output, errors = process.communicate(stdin, self.timeout)
            except subprocess.TimeoutExpired:
                raise GitError(arguments[0], f"no answer in {self.timeout:.0f} s") from None
        if process.returncode in accept:
            return output
        message = errors.decode(errors="replace").strip()
        if process.returncode == -signal.SIGXFSZ:
            raise SizeLimit
        if self._is_offline:  # So the message is about this machine, and not a server.
            if re.search("No space left on device|Out of diskspace|Disk quota exceeded", message):
                raise DiskFull
            if "unable to write" in message and is_full(Path(tempfile.gettempdir())):  # git may not say why.
                raise DiskFull
            if re.search(r"unable to read (sha1 file|[0-9a-f]{40})", message):
                message += ". If the clone is partial, make it without `--filter`: Miracle downloads nothing into it."
        raise GitError(arguments[0], message)

    def text(self, *arguments: str, stdin: bytes = b"", accept: Collection[int] = (0,)) -> str:
        """Return the output without its last newline, decoded as file names are."""
        return os.fsdecode(self.run(*arguments, stdin=stdin, accept=accept)).removesuffix("\n")

    def fields(self, *arguments: str, stdin: bytes = b"", accept: Collection[int] = (0,)) -> list[str]:
        """Return the fields printed by a command that was given `-z`."""
        return os.fsdecode(self.run(*arguments, stdin=stdin, accept=accept)).split("\0")[:-1]

    @contextmanager
    def stream(self, *arguments: str, stdin: bytes = b"") -> Iterator[IO[bytes]]:
        """Yield output that may be too large to hold, or that the caller may not read to its end."""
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
        variables = dict(self.variables)
        for number, (key, value) in enumerate(self.config.items()):
            variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
            variables["GIT_CONFIG_COUNT"] = str(number + 1)
        command = ["git", "-C", str(self.cwd), *_OPTIONS, *arguments]
        try:
            process = subprocess.Popen(
                command,
                env=variables,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=stderr,
                start_new_session=self._is_offline,  # Or a second Ctrl-C would end the git that saves the patch.
            )
        except FileNotFoundError:
            raise SetupError("git is not on PATH. Install it before Miracle runs, then try again.") from None
        with process:
            try:
                yield process
            finally:
                process.kill()


def ask_git(folder: Path, *arguments: str) -> str | None:
    """Return the stripped output of a command in `folder`, or None if it fails."""
    try:
        return Git.online(folder).run(*arguments).decode(errors="replace").strip()
    except GitError:
        return None


def saved_password(checkout: Path, url: str, environ: Mapping[str, str]) -> str:
    """Ask the credential helper that `git push` would ask. Only this call follows the user's own configuration."""
    quiet = {**environ, "GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": "", "GCM_INTERACTIVE": "never"}
    try:
        answer = Git(checkout, checkout, quiet).text("credential", "fill", stdin=f"url={url}\n\n".encode())
    except GitError:
        return ""
    return dict(line.partition("=")[::2] for line in answer.splitlines()).get("password", "")


def joined(items: Iterable[str], end: str = "\0") -> bytes:
    """Encode a list for a command's standard input."""
    return os.fsencode("".join(item + end for item in items))
