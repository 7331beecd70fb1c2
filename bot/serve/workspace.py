"""The files that the editor's agent works on: a copy of the checkout, plus the edits made through the tools."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath
from typing import Self

from bot.agent.tools import tree_and_scratch
from bot.agent.work import RunContext, Work
from bot.core.errors import SetupError
from bot.core.rendering import render
from bot.core.text import excerpt
from bot.proof import Prover
from bot.run.job import Job
from bot.run.own_files import own_files
from bot.sandbox import open_sandbox
from bot.workspace import Patch, Tree, Workspace, names, open_workspace
from bot.workspace.checkout import Repository

SHOWN_CONFLICT = 20_000


class EditorSession:
    """A working copy with its sandbox, valid until HEAD moves. `context.start` is the checkout as last seen."""

    def __init__(self, job: Job, approved: frozenset[str], report: Callable[[str], None], previous: Self | None):
        """The edits of `previous` are carried over."""
        self._repository = Repository.at(job.checkout)
        report("Copying the checkout")
        with ExitStack() as stack:
            self.workspace = workspace = stack.enter_context(open_workspace(job.checkout, partial(own_files, job.out)))
            sandbox = stack.enter_context(open_sandbox(job.settings.sandbox, job.checkout))
            base = workspace.commit_tree(workspace.head) if workspace.head else workspace.tracked_tree()
            start = _checkout_tree(workspace, base)
            prover = stack.enter_context(closing(Prover(workspace, sandbox, job.settings, base, job.cache, report)))
            stack.callback(workspace.stop)
            self.work: Work = previous.work if previous else Work.starting_at(workspace, start, None)
            self.context = RunContext(
                task="",
                settings=job.settings,
                secrets=job.secrets,
                workspace=workspace,
                sandbox=sandbox,
                prover=prover,
                working_copy=workspace.working_copy(start, prover.environment),
                base=base,
                start=start,
                approved=approved,
                report=report,
            )
            if previous:
                self.context.working_copy.restore(workspace.apply(start, previous.all_edits().diff))
            self.close = stack.pop_all().close

    @property
    def is_outdated(self) -> bool:
        return self._repository.find_commit("HEAD") != self.workspace.head

    def all_edits(self) -> Patch:
        """Return the edits as a patch on the checkout, with scratch files."""
        return self.workspace.compare(self.context.start, self.context.working_copy.snapshot())

    def edits(self) -> tuple[Patch, list[str]]:
        """Return the edits as a patch on the checkout, and the scratch files that are left out of it."""
        tree, scratch = tree_and_scratch(self.context, self.work)
        return self.workspace.compare(self.context.start, tree), scratch

    def withheld_paths(self) -> list[str]:
        """Return the checkout's changed files that may hold a token. The agent's tests must not see them."""
        changes = self.workspace.changes(self.context.base, self.workspace.working_tree())
        return [change.path for change in changes if _is_credential(change.path)]

    def follow_checkout(self) -> str:
        """Merge in the checkout's changes since the last call. Return a note about conflicts, or an empty string."""
        checkout = _checkout_tree(self.workspace, self.context.base)
        if checkout == self.context.start:
            return ""
        edits = self.all_edits()
        merged, dropped = _merged(self.workspace, edits, checkout)
        self.context.working_copy.restore(merged)
        self.context = replace(self.context, start=checkout)
        diff = b"".join(map(edits.diff_of, dropped)).decode(errors="replace")
        return render("mcp/conflict.md", paths=dropped, diff=excerpt(diff, SHOWN_CONFLICT)) if dropped else ""

    def take_files(self, tree: Tree, paths: Sequence[str]) -> None:
        self.context.working_copy.restore(self.workspace.graft(self.context.working_copy.snapshot(), tree, paths))
        self.work.planned |= set(paths)


def _checkout_tree(workspace: Workspace, base: Tree) -> Tree:
    """Return the checkout's files, without changes to credential files such as `.npmrc`."""
    tree = workspace.working_tree()
    left_out = [change.path for change in workspace.changes(base, tree) if _is_credential(change.path)]
    return workspace.graft(tree, base, left_out) if left_out else tree


def _is_credential(path: str) -> bool:
    return names.is_credential(PurePosixPath(path).name, folder=False)


def _merged(workspace: Workspace, edits: Patch, checkout: Tree) -> tuple[Tree, list[str]]:
    """Apply the edits to the new checkout. Also return the paths that conflict, where the checkout wins."""
    changed = {change.path for change in workspace.changes(edits.base, checkout)}
    different = {change.path for change in workspace.changes(edits.tree, checkout)}
    merged, dropped = workspace.graft(checkout, edits.tree, set(edits.paths) - changed), []
    for path in sorted(changed & different & set(edits.paths)):
        try:
            merged = workspace.apply(merged, edits.diff_of(path))
        except SetupError:
            dropped.append(path)
    return merged, dropped
