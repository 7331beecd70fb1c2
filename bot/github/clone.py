"""Miracle's private clone. It fetches, commits and pushes, so that the user's checkout never changes."""

import base64
import logging
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from time import sleep
from urllib.parse import unquote, urlsplit

from bot.core.errors import MiracleError, SetupError
from bot.git import Git, GitError, ask_git, saved_password
from bot.memory import origin_of

log = logging.getLogger(__name__)

NAME, EMAIL = "Miracle", "41898282+github-actions[bot]@users.noreply.github.com"
PAUSES = (0.5, 2)  # Seconds before each retry.
DEPTHS = (64, 1024, 2**31 - 1)  # Git reads the last as "everything".
TRAILER = "Miracle-Request"  # In every commit that Miracle pushes to a branch.
BASE_TRAILER = "Miracle-Base"  # In those that are not for the default branch.
_IDENTITY = {"user.name": NAME, "user.email": EMAIL, "commit.gpgSign": "false"}
_FETCH_OPTIONS = ("--quiet", "--no-tags", "--no-recurse-submodules")
_NO_ACCESS = re.compile(r"error: 40[134]|Authentication failed|could not read Username|not found|denied to")


class RefMoved(MiracleError):
    """Someone else pushed first."""


class Clone:
    def __init__(
        self, path: Path, url: str, token: str, *, checkout: Path | None = None, default_branch: str = ""
    ) -> None:
        """With a `checkout`, only the objects that it lacks are downloaded."""
        path.mkdir()
        self.path, self.git, self._url = path, Git.online(path), url
        self._create((checkout and ask_git(checkout, "rev-parse", "--show-object-format")) or "sha1")
        credentials = base64.b64encode(f"x-access-token:{token}".encode()).decode()
        access = {f"http.{url}.extraHeader": f"Authorization: Basic {credentials}"} if token else {}
        self._git_with_token = self.git.with_config(access)
        self._known_default_branch = default_branch
        self._shallow = path / ".git/shallow"
        self._tips: dict[str, str | None] = {}  # By ref, as the server last listed them.
        self._pauses: Sequence[float] = PAUSES
        origin = (checkout and ask_git(checkout, "remote", "get-url", "origin")) or ""
        self._local_origin = origin if origin.startswith(("/", "file://")) else ""
        if checkout:
            self._share_objects_of(checkout)

    def hurry(self) -> None:
        """Give each later contact one short try, because the runner is about to kill the job."""
        self._pauses, self._git_with_token = (), self._git_with_token.with_timeout(2.5)

    @cached_property
    def default_branch(self) -> str:
        if self._known_default_branch:
            return self._known_default_branch
        if found := re.match(r"ref: refs/heads/(\S+)", self._list_remote("HEAD")):
            return found[1]
        raise SetupError("The repository has no default branch. Push a first commit.")

    def refresh_tips(self, *refs: str) -> None:
        """Ask the server where these refs are now."""
        listed = (line.split("\t") for line in self._list_remote(*refs).splitlines() if not line.startswith("ref:"))
        found = {ref: commit for commit, ref in listed}
        self._tips |= {ref: found.get(ref) for ref in refs}

    def branch_names(self) -> list[str]:
        return re.findall(r"(?m)\trefs/heads/(.+)$", self._remote("ls-remote", "--heads", self._url))

    def tip(self, ref: str) -> str | None:
        """Return the ref's commit as the server last listed it, or None if there was no such ref."""
        if ref not in self._tips:
            self.refresh_tips(ref)
        return self._tips[ref]

    def fetch(self, ref: str) -> str | None:
        """As `tip`, and download the commit, though perhaps not its history."""
        commit = self.tip(ref)
        if commit and not self.has(commit):
            self._download([ref], depth=1)
            self._tips[ref] = self._text("rev-parse", f"refs/fetched/{ref}")
        return self._tips[ref]

    def branch_tip(self, branch: str) -> str:
        """As `fetch`, for a branch that must exist."""
        if tip := self.fetch(f"refs/heads/{branch}"):
            return tip
        raise SetupError(f"The branch `{branch}` is not in the repository. Push it, then ask again.")

    def fetch_commit(self, commit: str) -> None:
        """Download a commit whose parents are here already."""
        if not self.has(commit):
            self._remote("fetch", *_FETCH_OPTIONS, self._url, f"{commit}:refs/fetched/{commit}")

    def has(self, commit: str) -> bool:
        is_hash = re.fullmatch("[0-9a-f]{40,64}", commit) is not None
        return is_hash and ask_git(self.path, "cat-file", "-t", commit) == "commit"

    def merge_base(self, one: str, other: str) -> str | None:
        """Fetch more history until no shallow boundary could hide a later common ancestor."""
        for depth in DEPTHS:
            boundary = set(self._shallow.read_text().split() if self._shallow.exists() else ())
            base = ask_git(self.path, "merge-base", one, other)
            if base and not boundary & set(self._text("rev-list", one, other, f"^{base}").split()):
                return base
            self._deepen(depth)
        return ask_git(self.path, "merge-base", one, other)

    def is_recent_ancestor(self, commit: str, tip: str) -> bool:
        """Whether the commit is the tip, or among its last thousand ancestors."""
        if commit == tip:
            return True
        for depth in (0, *DEPTHS[:-1]):
            if depth:
                self._deepen(depth)
            if self.has(commit) and ask_git(self.path, "merge-base", "--is-ancestor", commit, tip) is not None:
                return True
        return False

    def read(self, commit: str, path: str) -> bytes | None:
        with suppress(GitError):
            return self.git.run("cat-file", "blob", f"{commit}:{path}")
        return None

    def files_at(self, ref: str) -> dict[str, bytes]:
        """Fetch the ref and return its files, or none if there is no such ref."""
        if not (commit := self.fetch(ref)):
            return {}
        names = self.git.run("ls-tree", "-r", "-z", "--name-only", commit).decode(errors="replace").split("\0")
        return {name: content for name in names if name and (content := self.read(commit, name)) is not None}

    def resolve(self, revision: str) -> str | None:
        return ask_git(self.path, "rev-parse", "--verify", "--quiet", revision)

    def messages(self, *revisions: str) -> list[str]:
        """Return the commit messages, oldest first."""
        return [each.strip() for each in self._text("log", "-z", "--reverse", "--format=%B", *revisions).split("\0")]

    def fetch_history(self, commit: str) -> None:
        """Download the last few dozen commits, if the clone lacks them."""
        if self._shallow.exists() and int(self._text("rev-list", "--count", f"-{DEPTHS[0]}", commit)) < DEPTHS[0]:
            self._deepen(DEPTHS[0])

    def changed_paths(self, old: str, new: str) -> tuple[str, ...]:
        return tuple(filter(None, self._text("diff-tree", "-r", "-z", "--name-only", old, new).split("\0")))

    def only_miracle_wrote(self, *revisions: str) -> bool:
        """Whether Miracle made each commit, itself or through GitHub. Whoever amends one becomes its committer."""
        commits = self._text("log", "-z", "--format=%an <%ae>%n%cn <%ce>%n%B", *revisions).split("\0")
        return all(_is_miracles(*f"{each}\n".split("\n", 2)) for each in commits if each)

    def are_signed(self, *revisions: str) -> bool:
        """Whether each commit has a signature. Only GitHub can say whether it is a valid one."""
        headers = re.findall(r"(?m)^(commit|gpgsig)\b", self._text("rev-list", "--pretty=raw", *revisions))
        return headers.count("gpgsig") >= headers.count("commit")

    def diff(self, old: str, new: str, paths: Sequence[str] = ()) -> bytes:
        only = (f":(literal){path}" for path in paths)
        return self.git.run("diff-tree", "--patch", "--binary", "--full-index", "--no-renames", old, new, "--", *only)

    def commit_patch(self, parents: Sequence[str], patch: bytes, message: str, *, on: str = "") -> str:
        """Commit the patch on the files of `on`, or else of the first parent. Raise `GitError` on a conflict."""
        self.git.run("read-tree", on or parents[0])
        if patch:
            self.git.run("apply", "--cached", "--whitespace=nowarn", stdin=patch)
        return self._commit_index(parents, message)

    def try_patch(self, start: str, patch: bytes) -> str | None:
        """Return a commit of the patch that is not for pushing, or None if the patch does not apply."""
        with suppress(GitError):
            return self.commit_patch([start], patch, "Not for pushing")
        return None

    def commit_files(self, files: Mapping[str, bytes], message: str) -> str:
        self.git.run("read-tree", "--empty")
        for name, content in files.items():
            blob = self.git.text("hash-object", "-w", "--stdin", stdin=content)
            self.git.run("update-index", "--add", "--cacheinfo", "100644", blob, name)
        return self._commit_index((), message)

    def push(self, commit: str | None, ref: str, *, over: str | None) -> None:
        """Move the ref to `commit`, if it is still at `over`. For both, None means that there is no ref."""
        with self.moving(ref, commit, over=over):
            self._remote("push", f"--force-with-lease={ref}:{over or ''}", self._url, f"{commit or ''}:{ref}")

    @contextmanager
    def moving(self, ref: str, commit: str | None, *, over: str | None) -> Iterator[None]:
        """For a block that moves the ref. If that fails, the ref's place tells what happened."""
        try:
            yield
        except SetupError:
            raise
        except MiracleError as error:
            self.refresh_tips(ref)
            if self._tips[ref] == over:
                raise
            if self._tips[ref] != commit:  # If they are equal, the push worked and only its reply was lost.
                raise RefMoved(f"`{ref}` changed while Miracle was pushing to it.") from error
        self._tips[ref] = commit

    def check_write_access(self, commit: str) -> None:
        """Raise `SetupError` if the token cannot push. Nothing is sent."""
        with suppress(GitError):
            self._remote("push", "--dry-run", self._url, f"{commit}:refs/miracle/dry-run")

    def _create(self, object_format: str) -> None:
        """The format is always named, since git's default depends on its release and on the user's settings."""
        shutil.rmtree(self.path / ".git", ignore_errors=True)
        self.git.run("init", "--quiet", "--template=", f"--object-format={object_format}")
        self._object_format = object_format

    def _follow_format(self, listing: str) -> str:
        """Start again if the remote's ids are of another kind. Nothing of it can have been fetched yet."""
        if found := re.search(r"(?m)^[0-9a-f]{40,}", listing):
            theirs = "sha1" if len(found[0]) == 40 else "sha256"
            if theirs != self._object_format:
                self._create(theirs)
        return listing

    def _share_objects_of(self, checkout: Path) -> None:
        found = ask_git(checkout, "rev-parse", "--git-common-dir")
        theirs = checkout / (found or "")
        if not found or any(theirs.glob("objects/pack/*.promisor")):  # A partial clone lacks some objects.
            return
        (self.path / ".git/objects/info/alternates").write_bytes(bytes(theirs.resolve() / "objects") + b"\n")
        if (theirs / "shallow").exists():
            shutil.copyfile(theirs / "shallow", self._shallow)

    def _list_remote(self, *refs: str) -> str:
        """If the first contact fails, use the checkout's local origin: a test server may have no git."""
        origin, self._local_origin = self._local_origin, ""
        try:
            return self._follow_format(self._remote("ls-remote", "--symref", self._url, *refs))
        except MiracleError as error:
            if not origin:
                raise
            log.info("Using the checkout's origin, %s: %s", origin, error)
            self._url = origin
            return self._list_remote(*refs)

    def _commit_index(self, parents: Sequence[str], message: str) -> str:
        arguments = [self._text("write-tree"), *(word for parent in parents for word in ("-p", parent))]
        self.git.run("read-tree", "--empty")
        stdin = message.encode(errors="replace")
        return self.git.with_config(_IDENTITY).text("commit-tree", *arguments, stdin=stdin)

    def _deepen(self, depth: int) -> None:
        self._download([ref for ref, tip in self._tips.items() if tip and not ref.startswith("refs/miracle/")], depth)

    def _download(self, refs: Sequence[str], depth: int) -> None:
        options = (*_FETCH_OPTIONS, f"--depth={depth}")
        self._remote("fetch", *options, self._url, *(f"+{ref}:refs/fetched/{ref}" for ref in refs))

    def _text(self, *arguments: str) -> str:
        return self.git.run(*arguments).decode(errors="replace").strip()

    def _remote(self, *arguments: str) -> str:
        pauses = iter(self._pauses)
        while True:
            try:
                return self._git_with_token.run(*arguments).decode(errors="replace")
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


def _is_miracles(author: str, committer: str, message: str) -> bool:
    """A commit that GitHub signed has the token's bot for its author, so only its trailer tells it from other bots'."""
    if author == committer == f"{NAME} <{EMAIL}>":
        return True
    is_by_github = "[bot] <" in author and (committer == author or committer.startswith("GitHub"))
    return is_by_github and f"\n{TRAILER}: " in message


def clone_of_origin(checkout: Path, folder: Path, environ: Mapping[str, str]) -> Clone | None:
    """For local commands: a clone of the checkout's `origin`, with the user's own access to it."""
    url = origin_of(checkout)
    if not url or url.startswith("-"):
        return None
    if not url.startswith(("https://", "http://")):  # SSH finds its own keys.
        return Clone(folder, url if ":" in url else str(checkout / url), "")
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2]
    url = f"{parts.scheme}://{host}{parts.path.rstrip('/').removesuffix('.git')}.git"
    server = urlsplit(environ.get("GITHUB_SERVER_URL") or "https://github.com")
    token = environ.get("GITHUB_TOKEN", "").strip() if (server.scheme, server.netloc) == (parts.scheme, host) else ""
    return Clone(folder, url, token or unquote(parts.password or "") or saved_password(checkout, url, environ))


def origin_repository(checkout: Path, environ: Mapping[str, str]) -> str:
    """Return OWNER/NAME from the checkout's `origin`."""
    host = urlsplit(environ.get("GITHUB_SERVER_URL") or "https://github.com").hostname or ""
    url = ask_git(checkout, "remote", "get-url", "origin") or ""
    if found := re.search(rf"(?:^|[/@]){re.escape(host)}(?::\d+)?[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?$", url):
        return found[1]
    raise SetupError(f"The `origin` remote is not on {host}. Set GITHUB_REPOSITORY to OWNER/NAME, or use --issue-file.")
