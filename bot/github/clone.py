"""Miracle's own repository, which fetches, commits and pushes, so that the user's checkout never changes."""

import base64
import logging
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from time import sleep

from bot.core.errors import MiracleError, SetupError
from bot.github.git import GitError, ask_git, git

log = logging.getLogger(__name__)

NAME, EMAIL = "Miracle", "41898282+github-actions[bot]@users.noreply.github.com"
PAUSES = (0.5, 2)  # Seconds before each retry.
DEPTHS = (64, 1024, 2**31 - 1)  # Git reads the last as "everything".
_IDENTITY = {"user.name": NAME, "user.email": EMAIL, "commit.gpgSign": "false"}
_NO_ACCESS = re.compile(r"error: 40[134]|Authentication failed|could not read Username|not found|denied to")


class RefMoved(MiracleError):
    """Someone else pushed first."""


class Clone:
    def __init__(self, path: Path, url: str, token: str) -> None:
        self.path, self._url = path, url
        credentials = base64.b64encode(f"x-access-token:{token}".encode()).decode()
        self._access = {f"http.{url}.extraHeader": f"Authorization: Basic {credentials}"} if token else {}
        self._origin = ""  # The checkout's, if that is a folder on this machine.
        self._seen: dict[str, str | None] = {}
        self._pauses: Sequence[float] = PAUSES
        self._timeout: float = 900
        path.mkdir()
        git(path, "init", "--quiet", "--template=")

    def borrow(self, checkout: Path) -> None:
        """Read the checkout's objects in place, so that only what it lacks is downloaded."""
        origin = ask_git(checkout, "remote", "get-url", "origin") or ""
        self._origin = origin if origin.startswith(("/", "file://")) else ""
        found = ask_git(checkout, "rev-parse", "--git-common-dir")
        theirs = checkout / (found or "")
        if not found or any(theirs.glob("objects/pack/*.promisor")):  # A partial clone has gaps.
            return
        (self.path / ".git/objects/info/alternates").write_bytes(bytes(theirs.resolve() / "objects") + b"\n")
        if (theirs / "shallow").exists():
            shutil.copyfile(theirs / "shallow", self.path / ".git/shallow")

    def hurry(self) -> None:
        """The runner is about to kill the job."""
        self._pauses, self._timeout = (), 2.5

    def default_branch(self) -> str:
        found = re.match(r"ref: refs/heads/(\S+)", self._list("HEAD"))
        if not found:
            raise SetupError("The repository has no default branch. Push a first commit.")
        return found[1]

    def look(self, *refs: str) -> None:
        """Learn where the server has these refs now."""
        listed = (line.split("\t") for line in self._list(*refs).splitlines() if not line.startswith("ref:"))
        found = {ref: commit for commit, ref in listed}
        self._seen |= {ref: found.get(ref) for ref in refs}

    def tip(self, ref: str) -> str | None:
        """The ref's commit at the last look, or None if there was no such ref."""
        if ref not in self._seen:
            self.look(ref)
        return self._seen[ref]

    def fetch(self, ref: str) -> str | None:
        """As `tip`, and the commit is at hand, though perhaps without its history."""
        commit = self.tip(ref)
        if commit and not self.has(commit):
            self._download([ref], depth=1)
            self._seen[ref] = self._text("rev-parse", _local(ref))
        return self._seen[ref]

    def has(self, commit: str) -> bool:
        return (
            bool(re.fullmatch("[0-9a-f]{40,64}", commit)) and ask_git(self.path, "cat-file", "-t", commit) == "commit"
        )

    def merge_base(self, one: str, other: str) -> str | None:
        """Fetches history until nothing that is cut off could hide a later common ancestor."""
        for depth in DEPTHS:
            base = ask_git(self.path, "merge-base", one, other)
            if base and not self._cut_off() & set(self._text("rev-list", one, other, f"^{base}").split()):
                return base
            self._deepen(depth)
        return ask_git(self.path, "merge-base", one, other)

    def recently_led_to(self, commit: str, tip: str) -> bool:
        """Whether the commit is the tip, or among its last thousand ancestors."""
        for depth in (0, *DEPTHS[:-1]):
            if depth:
                self._deepen(depth)
            if self.has(commit) and ask_git(self.path, "merge-base", "--is-ancestor", commit, tip) is not None:
                return True
        return False

    def read(self, commit: str, path: str) -> bytes | None:
        try:
            return git(self.path, "cat-file", "blob", f"{commit}:{path}")
        except GitError:
            return None

    def files(self, commit: str) -> dict[str, bytes]:
        names = git(self.path, "ls-tree", "-r", "-z", "--name-only", commit).decode(errors="replace").split("\0")
        return {name: content for name in names if name and (content := self.read(commit, name)) is not None}

    def resolve(self, revision: str) -> str | None:
        return ask_git(self.path, "rev-parse", "--verify", "--quiet", revision)

    def messages(self, *revisions: str) -> list[str]:
        """Oldest first."""
        return [each.strip() for each in self._text("log", "-z", "--reverse", "--format=%B", *revisions).split("\0")]

    def changed_paths(self, old: str, new: str) -> tuple[str, ...]:
        return tuple(filter(None, self._text("diff-tree", "-r", "-z", "--name-only", old, new).split("\0")))

    def only_miracle_wrote(self, *revisions: str) -> bool:
        """A person who amends or rebases one of Miracle's commits becomes its committer."""
        people = self._text("log", "--format=%an <%ae>%n%cn <%ce>", *revisions).splitlines()
        return set(people) <= {f"{NAME} <{EMAIL}>"}

    def diff(self, old: str, new: str, paths: Sequence[str] = ()) -> bytes:
        only = (f":(literal){path}" for path in paths)
        return git(self.path, "diff-tree", "--patch", "--binary", "--full-index", "--no-renames", old, new, "--", *only)

    def commit_patch(self, parents: Sequence[str], patch: bytes, message: str, *, on: str = "") -> str:
        """Commit the patch on the files of `on`, or else of the first parent. GitError if it does not apply."""
        git(self.path, "read-tree", on or parents[0])
        if patch:
            git(self.path, "apply", "--cached", "--whitespace=nowarn", stdin=patch)
        return self._commit_index(parents, message)

    def commit_files(self, files: Mapping[str, bytes], message: str) -> str:
        git(self.path, "read-tree", "--empty")
        for name, content in files.items():
            blob = git(self.path, "hash-object", "-w", "--stdin", stdin=content).decode().strip()
            git(self.path, "update-index", "--add", "--cacheinfo", "100644", blob, name)
        return self._commit_index((), message)

    def push(self, commit: str | None, ref: str, *, over: str | None) -> None:
        """Move the ref only if it still stands at `over`. None stands for no ref, on either side."""
        try:
            self._remote("push", f"--force-with-lease={ref}:{over or ''}", self._url, f"{commit or ''}:{ref}")
        except GitError as error:
            self.look(ref)
            if self._seen[ref] == over:
                raise
            if self._seen[ref] != commit:  # Else only the reply was lost.
                raise RefMoved(f"`{ref}` changed while Miracle was pushing to it.") from error
        self._seen[ref] = commit

    def _list(self, *refs: str) -> str:
        """Always the first contact. Outside GitHub's runners the server may have no git, and the origin serves."""
        origin, self._origin = self._origin, ""
        try:
            return self._remote("ls-remote", "--symref", self._url, *refs)
        except MiracleError as error:
            if not origin:
                raise
            log.info("Using the checkout's origin, %s: %s", origin, error)
            self._url = origin
            return self._list(*refs)

    def _commit_index(self, parents: Sequence[str], message: str) -> str:
        arguments = [self._text("write-tree"), *(word for parent in parents for word in ("-p", parent))]
        git(self.path, "read-tree", "--empty")
        stdin = message.encode(errors="replace")
        return git(self.path, "commit-tree", *arguments, stdin=stdin, config=_IDENTITY).decode().strip()

    def _cut_off(self) -> set[str]:
        shallow = self.path / ".git/shallow"
        return set(shallow.read_text().split()) if shallow.exists() else set()

    def _deepen(self, depth: int) -> None:
        self._download([ref for ref, tip in self._seen.items() if tip and not ref.startswith("refs/miracle/")], depth)

    def _download(self, refs: Sequence[str], depth: int) -> None:
        targets = (f"+{ref}:{_local(ref)}" for ref in refs)
        self._remote(
            "fetch", "--quiet", "--no-tags", "--no-recurse-submodules", f"--depth={depth}", self._url, *targets
        )

    def _text(self, *arguments: str) -> str:
        return git(self.path, *arguments).decode(errors="replace").strip()

    def _remote(self, *arguments: str) -> str:
        pauses = iter(self._pauses)
        while True:
            try:
                return git(self.path, *arguments, config=self._access, timeout=self._timeout).decode(errors="replace")
            except GitError as error:
                if _NO_ACCESS.search(error.detail):
                    access = "write" if arguments[0] == "push" else "read"
                    remedy = f"Give the job `contents: {access}` under `permissions:`."
                    raise SetupError(f"{str(error).rstrip('.')}. {remedy}") from None
                pause = next(pauses, None)
                if pause is None or "rejected]" in error.detail:
                    raise
                log.info("Trying again in %.1f s: %s", pause, error)
                sleep(pause)


def _local(ref: str) -> str:
    return f"refs/fetched/{ref.removeprefix('refs/')}"
