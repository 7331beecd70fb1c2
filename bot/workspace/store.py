"""A private git repository. It reads, compares and builds trees without putting their files on disk."""

import itertools
import os
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Literal

from bot.core.errors import MiracleError
from bot.git import Git, GitError, joined
from bot.workspace.checkout import Repository, create_repository
from bot.workspace.diff_paths import for_git
from bot.workspace.diff_text import BadPatch, FileDiff, commits_in
from bot.workspace.encodings import Declarations, as_utf8, declarations_for, is_plain
from bot.workspace.files import parts_of, write_inside
from bot.workspace.mirror import Layer, scan
from bot.workspace.patch import ABSENT, REGULAR, SUBMODULE, Change, Patch, Tree

_STATUS: dict[str, Literal["added", "deleted"]] = {"A": "added", "D": "deleted"}
_NO_VALUES = ("unspecified", "unset", "set")
_DIFF = ("diff-tree", "-r", "--no-renames", "--no-ext-diff", "--no-textconv")
# Objects are copied as they are stored: searching for deltas or compressing again would only cost time.
QUICK_PACK = ("pack-objects", "--quiet", "--window=0", "--compression=0", "--delta-base-offset")

MOST_COMMITS = 10_000  # Enough for `git describe` to find a tag.
COMMITS_WITH_FILES = 50  # Enough for `git show` and `git log -p` on recent work.


class Store:
    """A private repository. Each operation has an index of its own, so threads can share it."""

    def __init__(self, folder: Path, source: Repository) -> None:
        self.git = source.create_empty_like(folder)
        self._numbers = itertools.count()
        self._no_object = "0" * (40 if source.object_format == "sha1" else 64)
        # A tree never changes, and the same few are asked about again and again.
        self._entries = lru_cache(maxsize=4)(self._list)
        self.changes = lru_cache(maxsize=32)(self._changes)
        self.compare = lru_cache(maxsize=4)(self._compare)
        self.unfetched = lru_cache(maxsize=4)(self._unfetched)
        self._rules = lru_cache(maxsize=256)(self._read_if_there)
        self._in_utf8: dict[tuple[str, str], str] = {}  # From a path and its object, to the object in UTF-8.

    @cached_property
    def empty_tree(self) -> Tree:
        return Tree(self.git.text("mktree"))

    def apply(self, tree: Tree, diff: bytes) -> Tree:
        """Apply a patch as git or `diff -u` writes it. Raises `BadPatch` unless all of it applies."""
        commits = commits_in(diff)
        for number, sections in enumerate(commits, 1):
            try:
                tree = self._apply(tree, sections)
            except GitError as error:
                which = f", in commit {number} of {len(commits)}" if len(commits) > 1 else ""
                raise BadPatch(f"does not apply{which} ({error})") from None
        return tree

    def _apply(self, tree: Tree, sections: list[FileDiff]) -> Tree:
        # Without the flag, git puts a hunk that has no context at the end of its file.
        flags = ["--unidiff-zero"] if any(section.lacks_context for section in sections) else []
        refusals = []
        for form in for_git(sections, partial(self._entries, tree)):
            with self.index(tree) as git:
                try:
                    git.run("apply", "--cached", "--whitespace=nowarn", *flags, stdin=form)
                    return write_tree(git)
                except GitError as error:
                    refusals.append(error)
        raise refusals[0]

    def compose(self, tree: Tree, files: Mapping[str, bytes | None]) -> Tree:
        """Return `tree` with these files written. `None` deletes a file. An existing file keeps its mode."""
        known = self._entries(tree)
        entries: dict[str, tuple[str, str] | None] = dict.fromkeys(files)
        for path, content in files.items():
            if content is not None:
                mode, _ = known.get(path, (REGULAR, ""))
                entries[path] = mode, self._write(content)
        return self._with_entries(tree, entries)

    def as_stored(self, tree: Tree, files: Mapping[str, bytes]) -> dict[str, bytes]:
        """Convert files from their form on disk, as the tree's attributes say: their line ends and their encoding."""
        if not files:
            return {}
        with tempfile.TemporaryDirectory(dir=self.git.folder) as folder, self.index(tree) as git:
            for path, content in files.items():
                write_inside(Path(folder), path, content)
            stage(git.within(Path(folder)), files)
            return dict(self.read_many(write_tree(git), files))

    def in_utf8(self, tree: Tree, paths: Iterable[str]) -> Tree:
        """Return a tree to search, in which these files are converted from the encodings that are declared for them."""
        known = self._entries(tree)
        keys = {path: (path, known[path][1]) for path in paths}
        for path, content in self.read_many(tree, [path for path, key in keys.items() if key not in self._in_utf8]):
            text = self.text_of(tree, path, content)
            self._in_utf8[keys[path]] = known[path][1] if text is content else self._write(text)
        entries = {path: (known[path][0], self._in_utf8.get(key, key[1])) for path, key in keys.items()}
        return self._with_entries(tree, {path: entry for path, entry in entries.items() if entry != known[path]})

    def text_of(self, tree: Tree, path: str, content: bytes) -> bytes:
        """Convert a file of the tree to UTF-8, if another encoding is declared for it."""
        if is_plain(content):
            return content
        found = declarations_for(path, partial(self._rules, tree), partial(self.attribute, tree, path))
        return as_utf8(path, content, Declarations(usual=found.usual))

    def attribute(self, tree: Tree, path: str, name: str) -> str:
        """Return the value that the tree's .gitattributes give, or nothing."""
        with self.index(tree) as git:
            value = git.fields("check-attr", "--cached", "-z", "--stdin", name, stdin=joined([path]))[2]
        return "" if value in _NO_VALUES else value

    def _read_if_there(self, tree: Tree, path: str) -> bytes | None:
        return self.read(tree, path) if path in self._entries(tree) else None

    def _write(self, content: bytes) -> str:
        return self.git.text("hash-object", "-w", "--no-filters", "--stdin", stdin=content)

    def graft(self, tree: Tree, source: Tree, paths: Iterable[str]) -> Tree:
        """Return `tree` with these paths taken from `source`. A path that `source` lacks is deleted."""
        known = self._entries(source)
        return self._with_entries(tree, {path: known.get(path) for path in paths})

    def _compare(self, base: Tree, tree: Tree) -> Patch:
        diff = self.git.run(*_DIFF, "--patch", "--binary", base, tree) if base != tree else b""
        return Patch(base, tree, self.changes(base, tree), diff)

    def _changes(self, base: Tree, tree: Tree) -> tuple[Change, ...]:
        fields = self.git.fields(*_DIFF, "-z", base, tree) if base != tree else []
        changes = []
        for summary, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, _, _, letter = summary.removeprefix(":").split()
            changes.append(Change(path, _STATUS.get(letter, "modified"), old_mode, new_mode))
        return tuple(changes)

    def paths(self, tree: Tree) -> list[str]:
        """List the files and links, but not the submodules."""
        return [path for path, (mode, _) in self._entries(tree).items() if mode != SUBMODULE]

    def submodules(self, tree: Tree) -> list[str]:
        return [path for path, (mode, _) in self._entries(tree).items() if mode == SUBMODULE]

    def _unfetched(self, tree: Tree) -> frozenset[str]:
        """Return the files that a partial clone has not downloaded, such as those outside its sparse checkout."""
        listing = self.git.text("rev-list", "--objects", "--quiet", "--missing=print", tree)
        missing = {line.removeprefix("?") for line in listing.split()}
        return frozenset(path for path, (_, blob) in self._entries(tree).items() if blob in missing)

    def read(self, tree: Tree, path: str) -> bytes | None:
        """Return a file's content, or None if it is absent. For a link, return its target's name."""
        try:
            return self.git.run("cat-file", "blob", f"{tree}:{path}")
        except GitError:
            return None

    def read_many(self, tree: Tree, paths: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        """Yield each path with its content. Paths that the tree lacks are skipped."""
        known = self._entries(tree)
        wanted = [path for path in paths if path in known and known[path][0] != SUBMODULE]
        if not wanted:
            return
        request = joined((known[path][1] for path in wanted), "\n")
        with self.git.stream("cat-file", "--batch", "--buffer", stdin=request) as output:
            for path in wanted:
                size = output.readline().split()[-1]
                if size != b"missing":
                    yield path, output.read(int(size))
                    output.read(1)

    def search(self, tree: Tree, pattern: str, *, regex: bool) -> Iterator[tuple[str, int, str]]:
        """Yield the path, line number and line of each match in a text file. A regex has Perl's syntax."""
        if "\0" in pattern:
            raise MiracleError("A search cannot hold a NUL character.")
        arguments = ("grep", "-I", "-n", "-z", "--no-textconv", "-P" if regex else "-F", "-e", pattern)
        if regex:  # A stream has no errors to read, so try the pattern on nothing first.
            self.git.run(*arguments, self.empty_tree, accept=(0, 1))
        with self.git.stream(*arguments, tree) as output:
            for record in output:
                while record.count(b"\0") < 2 and (rest := output.readline()):  # A name with a newline in it.
                    record += rest
                name, number, line = record.split(b"\0", 2)
                yield os.fsdecode(name[len(tree) + 1 :]), int(number), line.rstrip(b"\r\n").decode(errors="replace")

    def take(self, source: Repository, objects: Iterable[str]) -> None:
        """Copy objects in, with all that they refer to."""
        destination = str(self.git.folder / "objects/pack/pack")
        arguments = (*QUICK_PACK, "--revs", "--missing=allow-any", "--non-empty", destination)
        source.with_objects(self.git).run(*arguments, stdin=joined(objects, "\n"))

    def check_out(self, tree: Tree, paths: Collection[str], top: Path) -> None:
        """Write these files of the tree below `top`."""
        if paths:
            with self.index(tree) as git:
                git.within(top).run("checkout-index", "--force", "-z", "--stdin", stdin=joined(sorted(paths)))

    @contextmanager
    def index(self, tree: Tree | None = None) -> Iterator[Git]:
        """Yield git with a temporary index, which holds `tree`."""
        file = self.git.folder / f"index-{next(self._numbers)}"
        git = self.git.with_variables(GIT_INDEX_FILE=str(file))
        try:
            if tree:
                if not (kept := self.git.folder / f"index-of-{tree}").exists():
                    git.run("read-tree", tree)
                    file.replace(kept)
                shutil.copyfile(kept, file)
            yield git
        finally:
            file.unlink(missing_ok=True)

    def _list(self, tree: Tree) -> dict[str, tuple[str, str]]:
        """Return the mode and object id of each path."""
        rows = (row.partition("\t") for row in self.git.fields("ls-tree", "-r", "-z", tree))
        return {sys.intern(path): (sys.intern(summary[:6]), summary.rpartition(" ")[2]) for summary, _, path in rows}

    def _with_entries(self, tree: Tree, entries: Mapping[str, tuple[str, str] | None]) -> Tree:
        if not entries:
            return tree
        rows = (
            "{} {}\t{}".format(*(entry or (ABSENT, self._no_object)), "/".join(parts_of(path)))
            for path, entry in entries.items()
        )
        with self.index(tree) as git:
            git.run("update-index", "--replace", "-z", "--index-info", stdin=joined(rows))
            return write_tree(git)


def write_tree(git: Git) -> Tree:
    return Tree(git.text("write-tree", "--missing-ok"))  # A partial clone lacks the files that it did not check out.


def stage(git: Git, present: Iterable[str], absent: Iterable[str] = ()) -> None:
    """Stage files. Unlike `git add`, this never enters a submodule, whose configuration could run a program."""
    if gone := joined(absent):
        git.run("update-index", "--force-remove", "-z", "--stdin", stdin=gone)
    if there := joined(present):
        git.run("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=there)


def filters(git: Git, paths: Iterable[str]) -> dict[str, str]:
    """Return the paths that git would pass through a filter such as `lfs`, each with the filter's name."""
    request = joined(paths)
    fields = git.fields("check-attr", "-z", "--stdin", "filter", stdin=request) if request else []
    named = zip(fields[::3], fields[2::3], strict=True)
    return {path: name for path, name in named if name not in _NO_VALUES}


def ignored(git: Git, paths: Iterable[str]) -> set[str]:
    request = joined(f"./{path}" for path in paths)  # A leading colon would be read as an instruction.
    found = git.fields("check-ignore", "--no-index", "-z", "--stdin", stdin=request, accept=(0, 1)) if request else []
    return {path.removeprefix("./") for path in found}


def index_file(git: Git) -> Path:
    return Path(git.variables["GIT_INDEX_FILE"])


def write_history(folder: Path, store: Store, source: Repository, commit: str | None, tree: Tree) -> Layer:
    """Write the `.git` that commands see. It has commits and tags, but no remote, hook or credential."""
    create_repository(folder, source.object_format)
    reader = source.with_objects(store.git)
    list_objects = ("rev-list", "--objects", "--no-object-names", "--missing=allow-any")
    objects = reader.run(*list_objects, tree).split()
    if commit:
        commits = _write_commits(folder, source, commit)
        objects += source.git.run(*list_objects, f"-{COMMITS_WITH_FILES}", commit).split()
        objects += map(os.fsencode, [*commits, *_write_tags(folder, source, commits)])
    pack = reader.run(*QUICK_PACK, str(store.git.folder / "history"), stdin=b"\n".join([*dict.fromkeys(objects), b""]))
    for file in store.git.folder.glob(f"history-{pack.decode().strip()}.*"):
        file.rename(folder / "objects/pack" / file.name.replace("history", "pack"))
    return Layer(folder, scan(folder, lambda *_: True))


def _write_commits(folder: Path, source: Repository, commit: str) -> set[str]:
    rows = [row.split() for row in source.git.text("rev-list", "--parents", f"-{MOST_COMMITS}", commit).split("\n")]
    commits = {row[0] for row in rows}
    edge = {child for child, *parents in rows if not commits.issuperset(parents)}
    if (source.common / "shallow").is_file():
        edge |= commits.intersection((source.common / "shallow").read_text().split())
    if edge:
        (folder / "shallow").write_bytes(joined(sorted(edge), "\n"))
    (folder / "refs/heads/main").write_text(f"{commit}\n")
    return commits


def _write_tags(folder: Path, source: Repository, commits: set[str]) -> list[str]:
    listing = source.git.text("for-each-ref", "--format=%(objectname) %(*objectname) %(refname)", "refs/tags")
    rows = (row.split(" ") for row in listing.split("\n") if row)
    tags = {name: tag for tag, target, name in rows if (target or tag) in commits}
    (folder / "packed-refs").write_bytes(joined((f"{tag} {name}" for name, tag in tags.items()), "\n"))
    return list(tags.values())
