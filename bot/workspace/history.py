"""The throwaway `.git` that sandboxed commands see: commits and tags, with no remote, hook or credential."""

import os
from pathlib import Path

from bot.git import joined
from bot.workspace.checkout import Repository, create_repository
from bot.workspace.mirror import Layer
from bot.workspace.patch import Tree
from bot.workspace.scan import scan
from bot.workspace.store import QUICK_PACK, Store

MOST_COMMITS = 10_000  # Enough for `git describe` to find a tag.
COMMITS_WITH_FILES = 50  # Enough for `git show` and `git log -p` on recent work.


def write_history(folder: Path, store: Store, source: Repository, commit: str | None, tree: Tree) -> Layer:
    create_repository(folder, source.object_format)
    reader = source.lend_objects(store.git)
    objects = reader.run("rev-list", "--objects", "--no-object-names", "--missing=allow-any", tree).split()
    if commit:
        commits = _write_commits(folder, source, commit)
        recent = ("rev-list", "--objects", "--no-object-names", "--missing=allow-any", f"-{COMMITS_WITH_FILES}", commit)
        objects += source.git.run(*recent).split()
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
