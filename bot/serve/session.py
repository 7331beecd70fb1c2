"""The agent's workspace: the checkout as it stands, with the edits that were made through the tools."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import PurePosixPath

from bot.agent.tools import tree_and_scratch
from bot.agent.work import RunContext, Work
from bot.core.errors import MiracleError, SetupError
from bot.core.rendering import render
from bot.core.text import excerpt
from bot.llm.protocol import Item, Reply, Tool
from bot.proof import Prover
from bot.run.job import Job
from bot.sandbox import open_sandbox
from bot.workspace import Patch, Tree, Workspace, names, open_workspace
from bot.workspace.checkout import Repository

SHOWN_CONFLICT = 20_000


class Session:
    """It lasts while HEAD stays where it is. `context.start` is the checkout, as it was last seen."""

    def __init__(self, job: Job, approved: frozenset[str], report: Callable[[str], None]) -> None:
        self._job = job
        self._repository = Repository.at(job.checkout)
        report("Copying the checkout")
        with ExitStack() as stack:
            self.workspace = workspace = stack.enter_context(open_workspace(job.checkout))
            sandbox = stack.enter_context(open_sandbox(job.settings.sandbox, job.checkout))
            base = workspace.commit_tree(workspace.head) if workspace.head else workspace.tracked_tree()
            start = _standing_tree(workspace, base, job)
            prover = stack.enter_context(closing(Prover(workspace, sandbox, job.settings, base, job.cache, report)))
            stack.callback(workspace.stop)
            self.work = Work(tree=start, tests=start, last_step=start)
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
                budget=_NoModel(),
                approved=approved,
                report=report,
            )
            self._stack = stack.pop_all()

    @property
    def is_outdated(self) -> bool:
        return self._repository.find_commit("HEAD") != self.workspace.head

    def edits(self) -> tuple[Patch, list[str]]:
        """The patch on the checkout, and the files that are left out of it as scratch."""
        tree, scratch = tree_and_scratch(self.context, self.work)
        return self.workspace.compare(self.context.start, tree), scratch

    def held_back(self) -> list[str]:
        """The checkout's changed files that may hold a token, which a test of the agent's could print."""
        changes = self.workspace.changes(self.context.base, self.workspace.working_tree())
        return [change.path for change in changes if _is_credential(change.path)]

    def follow_checkout(self) -> str:
        """Take in what has changed there since the last call. Returns what the agent must be told of that."""
        standing = _standing_tree(self.workspace, self.context.base, self._job)
        if standing == self.context.start:
            return ""
        edits = self.workspace.compare(self.context.start, self.context.working_copy.snapshot())
        merged, dropped = _merged(self.workspace, edits, standing)
        self.context.working_copy.restore(merged)
        self.context = replace(self.context, start=standing)
        diff = b"".join(map(edits.diff_of, dropped)).decode(errors="replace")
        return render("mcp/conflict.md", paths=dropped, diff=excerpt(diff, SHOWN_CONFLICT)) if dropped else ""

    def take_over(self, older: "Session") -> None:
        self.work = older.work
        edits = older.workspace.compare(older.context.start, older.context.working_copy.snapshot())
        self.context.working_copy.restore(self.workspace.apply(self.context.start, edits.diff))

    def take_files(self, tree: Tree, paths: Sequence[str]) -> None:
        self.context.working_copy.restore(self.workspace.graft(self.context.working_copy.snapshot(), tree, paths))
        self.work.planned |= set(paths)

    def close(self) -> None:
        self._stack.close()


def _standing_tree(workspace: Workspace, base: Tree, job: Job) -> Tree:
    """As in a run, a token that was added to a tracked file such as `.npmrc` stays out, and so do the results."""
    tree = workspace.working_tree()
    left_out = [
        change.path
        for change in workspace.changes(base, tree)
        if _is_credential(change.path) or (change.status == "added" and (job.checkout / change.path).parent == job.out)
    ]
    return workspace.graft(tree, base, left_out) if left_out else tree


def _is_credential(path: str) -> bool:
    return names.is_credential(PurePosixPath(path).name, folder=False)


def _merged(workspace: Workspace, edits: Patch, standing: Tree) -> tuple[Tree, list[str]]:
    """The edits on the new checkout, and the paths where they no longer fit: there, the checkout wins."""
    changed = {change.path for change in workspace.changes(edits.base, standing)}
    different = {change.path for change in workspace.changes(edits.tree, standing)}
    merged, dropped = workspace.graft(standing, edits.tree, set(edits.paths) - changed), []
    for path in sorted(changed & different & set(edits.paths)):
        try:
            merged = workspace.apply(merged, edits.diff_of(path))
        except SetupError:
            dropped.append(path)
    return merged, dropped


class _NoModel:
    """The editor brings its own."""

    seconds = 0.0
    requests_left = 0

    def ask(self, conversation: Sequence[Item], tools: Sequence[Tool]) -> Reply:
        raise MiracleError("The workspace tools ask no model.")

    def record(self, item: Item) -> None:
        pass
