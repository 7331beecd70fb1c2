"""Merging a pull request's base into it. Git merges what it can, and conflicts in text are left for the model."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from bot.core.errors import MiracleError, SetupError
from bot.github.branch import Placement, target_of
from bot.github.clone import EMAIL, NAME, Clone
from bot.github.git import GitError, git
from bot.github.session import Session
from bot.guard import is_protected

_MARKER_LINE = re.compile(rb"^(?:<{7,}|={7}|>{7,}|\|{7})(?: |\r?$)", re.MULTILINE)
_CHANGED_AND_DELETED = ({"1", "2"}, {"1", "3"})  # Git's stages: the ancestor, ours and the base's.


def with_base_merged(session: Session, placement: Placement, commit: str) -> Placement:
    """The same commits give the same draft, so a later job can make it again. With no `commit`, nothing changes."""
    clone, head = session.clone, placement.head
    if not (commit and head and placement.pull):
        return placement
    # What a merge brings in passes no guardrail, so it must be the base's own.
    if not clone.recently_led_to(commit, session.branch_tip(target_of(session, placement.pull))):
        raise MiracleError(f"Nothing was pushed, since {commit[:7]} is no longer on the base branch.")
    if clone.merge_base(head, commit) == commit:
        return placement
    tree, stages = _merge(clone, head, commit)
    timeless = f"{NAME} <{EMAIL}> 0 +0000"
    draft = f"tree {tree}\nparent {head}\nparent {commit}\nauthor {timeless}\ncommitter {timeless}\n\nMerge\n"
    start = git(clone.path, "hash-object", "-w", "-t", "commit", "--stdin", stdin=draft.encode()).decode().strip()
    return replace(placement, base=commit, start=start, merged=commit, conflicts=tuple(stages))


def refuse_what_needs_a_person(session: Session, placement: Placement) -> None:
    """Conflicts that the model may not edit, or that git left with one side's file and no markers."""
    if not (placement.conflicts and placement.head):
        return
    clone = session.clone
    _, stages = _merge(clone, placement.head, placement.merged)
    marked = paths_with_markers(clone, placement, placement.start, stages)

    def is_for_the_model(path: str) -> bool:
        is_moved_aside = path.endswith(("~ours", "~base"))
        is_plain = path in marked or (stages[path] in _CHANGED_AND_DELETED and not is_moved_aside)
        return is_plain and not is_protected(path, session.settings.guardrails)

    if hard := [f"`{path}`" for path in stages if not is_for_the_model(path)]:
        raise MiracleError(
            f"The base conflicts with this branch in {', '.join(hard[:10])}. Miracle resolves conflicts only in text "
            "files that are not protected, so merge the base by hand."
        )


def paths_with_markers(clone: Clone, placement: Placement, commit: str, paths: Iterable[str]) -> list[str]:
    """Lines that only look like markers, such as a heading's underline, were in one of the two sides already."""

    def count(commit: str, path: str) -> int:
        return len(_MARKER_LINE.findall(clone.read(commit, path) or b""))

    return [
        path
        for path in paths
        if (found := count(commit, path))
        and (
            found > sum(count(parent, path) for parent in placement.parents)
            or re.search(rb"(?m)^(<{7,} ours|>{7,} base)\b", clone.read(commit, path) or b"")
        )
    ]


def _merge(clone: Clone, head: str, commit: str) -> tuple[str, dict[str, set[str]]]:
    """The merged tree, and the stages of each path that is in conflict."""
    for label, each in (("ours", head), ("base", commit)):  # The markers carry these names.
        git(clone.path, "update-ref", f"refs/heads/{label}", each)
    try:
        output = git(clone.path, "merge-tree", "--write-tree", "-z", "--no-messages", "ours", "base", accept=(0, 1))
    except GitError as error:
        raise SetupError(f"The base could not be merged, which takes git 2.38 or later. {error}") from None
    tree, *entries = filter(None, output.decode(errors="surrogateescape").split("\0"))
    stages = defaultdict(set)
    for entry in entries:
        details, _, path = entry.partition("\t")
        stages[path].add(details[-1])
    return tree, stages
