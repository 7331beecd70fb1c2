"""Makes a commit through GitHub's API, which signs it, and puts it on a branch."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from bot.core.errors import MiracleError, SetupError
from bot.github.branch import BranchPlan
from bot.github.client.api import Api
from bot.github.client.records import optional, text
from bot.github.clone import Clone
from bot.workspace.patch import ABSENT, SUBMODULE

MAX_INLINE_BYTES = 2_000_000  # Of text in the tree's own request. Any other file takes a request of its own.


class NotSigned(SetupError):
    def __init__(self) -> None:
        super().__init__(
            "The repository demands signed commits, and GitHub did not sign this one. It signs only for the job's "
            "own token or a GitHub App's: check the `github-token` input."
        )


@dataclass(frozen=True)
class SignedCommit:
    id: str
    author: str  # NAME <EMAIL>


def upload_tree(clone: Clone, api: Api, branch: BranchPlan, commit: str) -> str:
    """Make the tree of a local commit on GitHub, and return its id. Equal ids prove that it is the same tree."""
    near = branch.merged or branch.start  # A merge differs from the base only by the pull request's own files.
    tree, base_tree = (clone.git.text("rev-parse", f"{each}^{{tree}}") for each in (commit, near))
    if tree == base_tree:
        return tree
    listed = clone.git.text("rev-list", "--objects", "--no-object-names", commit, "--not", *branch.parents)
    unsent, room, entries = set(listed.split()), MAX_INLINE_BYTES, []
    for path, mode, blob in sorted(_changes(clone, near, commit), key=lambda change: change[2] is not None):
        entry: dict[str, str | None] = {"path": path, "mode": mode, "type": "commit" if mode == SUBMODULE else "blob"}
        if blob and blob in unsent:
            content = clone.git.run("cat-file", "blob", blob)
            if len(content) <= room and (words := _as_text(content)):
                entries.append({**entry, "content": words})
                room -= len(content)
                continue
            api.create_blob(content)
            unsent.remove(blob)
        entries.append({**entry, "sha": blob})
    _expect(tree, api.create_tree(base_tree, entries))
    return tree


def sign(api: Api, branch: BranchPlan, tree: str, message: str) -> SignedCommit:
    made = api.create_commit(tree, branch.parents, message)
    _expect(tree, text(made, "tree.sha"))
    if not (optional(made, "verification.verified") and re.fullmatch("[0-9a-f]+", text(made, "sha"))):
        raise NotSigned
    return SignedCommit(text(made, "sha"), f"{text(made, 'author.name')} <{text(made, 'author.email')}>")


def move_branch(clone: Clone, api: Api, branch: BranchPlan, commit: str) -> None:
    """Raise `RefMoved` rather than lose a commit that has reached the branch meanwhile."""
    ref = f"refs/heads/{branch.name}"
    if branch.replaces_head:  # The API can force a branch only blindly, and git can with a lease.
        clone.fetch_commit(commit)
        clone.push(commit, ref, over=branch.head)
        return
    with clone.moving(ref, commit, over=branch.head):
        (api.fast_forward if branch.head else api.create_branch)(branch.name, commit)


def _changes(clone: Clone, old: str, new: str) -> Iterator[tuple[str, str, str | None]]:
    """Yield each changed path, with its mode and its blob. A deleted one has no blob."""
    fields = clone.git.run("diff-tree", "-r", "-z", "--no-renames", old, new).split(b"\0")
    for details, name in zip(fields[::2], fields[1::2], strict=False):
        old_mode, mode, _, blob, _ = details.decode().lstrip(":").split()
        if not (path := _as_text(name)):
            raise MiracleError(f"GitHub can sign no commit with the name {os.fsdecode(name)!a}, which is not UTF-8.")
        yield (path, old_mode, None) if mode == ABSENT else (path, mode, blob)


def _as_text(content: bytes) -> str:
    """Return "" for what JSON cannot carry as text."""
    with suppress(UnicodeDecodeError):
        return "" if b"\0" in content else content.decode()
    return ""


def _expect(proven: str, made: str) -> None:
    if made != proven:
        raise MiracleError(
            f"Nothing was pushed, since GitHub made the tree {made[:10]} for the signed commit, and the proven one is "
            f"{proven[:10]}. Apply the patch by hand."
        )
