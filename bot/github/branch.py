"""Chooses the commit that work starts from, and merges the base into it. No choice here loses a person's commit."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from bot.config.settings import GuardrailSettings
from bot.core.errors import MiracleError, SetupError
from bot.git import GitError
from bot.github.client.api import Api
from bot.github.client.records import BRANCH_PREFIX, REPORT_START, Pull
from bot.github.clone import BASE_TRAILER, EMAIL, NAME, TRAILER, Clone
from bot.github.naming import branch_names, topic_of
from bot.guard import is_protected

_MARKER_LINE = re.compile(rb"^(?:<{7,}|={7}|>{7,}|\|{7})(?: |\r?$)", re.MULTILINE)
_OWN_MARKER_LINE = re.compile(rb"^(<{7,} ours|>{7,} base)\b", re.MULTILINE)
_CHANGED_AND_DELETED = ({"1", "2"}, {"1", "3"})  # Git's stages: 1 is the ancestor, 2 is ours and 3 is the base's.


class CannotMove(SetupError):
    """The issue's branch has to stay on its base."""


@dataclass(frozen=True)
class Route:
    """Where new work goes."""

    target: str  # The branch to build on. An open pull request keeps its own, unless `is_asked`.
    prefix: str = BRANCH_PREFIX
    is_asked: bool = False  # A command named the target.


@dataclass(frozen=True)
class BranchPlan:
    """Where a patch is made, proven and pushed."""

    name: str
    route: Route  # Its target is the branch that the work will be merged into.
    base: str  # The proof compares against this commit.
    start: str  # The patch is made on this commit's files.
    head: str | None = None  # The branch's tip when it was read. A push succeeds only while it is still there.
    pull: Pull | None = None  # Its open pull request.
    keeps_head: bool = False  # Work starts afresh, but the old commits stay in the branch's history.
    is_bound: bool = False  # The work was asked for on the pull request, and stops if that is closed.
    merged: str = ""  # The base's commit that is being merged. `start` is then a draft merge, which is never pushed.
    conflicts: tuple[str, ...] = ()  # Paths that the draft merge leaves unresolved.

    @property
    def issue(self) -> int | None:
        return issue_of(self.name, self.route.prefix)

    @property
    def target(self) -> str:
        return self.route.target

    @property
    def replaces_head(self) -> bool:
        return self.head is not None and self.head not in self.parents

    @property
    def parents(self) -> list[str]:
        """The parents of the commit that will be pushed."""
        if self.head and self.merged:
            return [self.head, self.merged]
        return [self.start, self.head] if self.head and self.keeps_head else [self.start]

    @property
    def proven_on(self) -> tuple[str, str]:
        """The commits that a proof depends on. The base alone moves if the pull request is merged meanwhile."""
        return self.start, self.base


def own_branch(clone: Clone, topic: str, prefix: str) -> str:
    """Return the name of the branch for `issue-N` or `chore-NAME`: one that is there, or else a new one."""
    names = branch_names(topic, prefix)
    return next((name for name in names if clone.tip(f"refs/heads/{name}")), names[0])


def issue_of(branch: str, prefix: str) -> int | None:
    kind, _, number = (topic_of(branch, prefix) or "").partition("-")
    return int(number) if kind == "issue" else None


def target_of(clone: Clone, pull: Pull) -> str:
    return pull.base_branch or clone.default_branch


def reason_not_to_push(clone: Clone, api: Api, pull: Pull) -> str | None:
    if pull.is_from_fork_of(api.repository):
        return "This pull request comes from a fork, which Miracle cannot push to."
    if not pull.is_open:
        return f"This pull request has been {'merged' if pull.is_merged else 'closed'}, so Miracle adds nothing to it."
    if pull.head_branch == clone.default_branch:
        return "This pull request comes from the default branch, which Miracle never pushes to."
    return None


def plan_for_thread(
    clone: Clone, api: Api, number: int, pull: Pull | None, route: Route, preferred: str | None
) -> BranchPlan:
    if pull:
        return plan_for_pull(clone, api, pull, route.prefix)
    return plan_for_own_branch(clone, api, own_branch(clone, f"issue-{number}", route.prefix), route, preferred)


def plan_for_pull(clone: Clone, api: Api, pull: Pull, prefix: str = BRANCH_PREFIX) -> BranchPlan:
    if reason := reason_not_to_push(clone, api, pull):
        raise MiracleError(reason)
    head, route = clone.branch_tip(pull.head_branch), Route(target_of(clone, pull), prefix)
    fork = _fork_point(clone, pull.head_branch, head, route.target)
    return BranchPlan(pull.head_branch, route, fork, head, head, pull, is_bound=True)


def plan_for_own_branch(clone: Clone, api: Api, name: str, route: Route, preferred: str | None) -> BranchPlan:
    """Fresh work starts at `preferred` if that commit is on the target, and else at the target's tip."""
    head = clone.fetch(f"refs/heads/{name}")
    pulls = api.pulls_from(name, "all") if head else []
    pull = next((pull for pull in pulls if pull.is_open), None)
    if pull and not route.is_asked:
        route = replace(route, target=target_of(clone, pull))

    def afresh(*, keeps_head: bool = False) -> BranchPlan:
        tip = clone.branch_tip(route.target)
        start = preferred if preferred and clone.is_recent_ancestor(preferred, tip) else tip
        return BranchPlan(name, route, start, start, head, pull, keeps_head=keeps_head)

    if head is None:
        return afresh()
    fork = _fork_point(clone, name, head, route.target)
    ended = [old for old in pulls if old.head_commit == head]
    latest = pull or next(iter(ended), None)
    former = target_of(clone, latest) if latest else _made_for(clone, head, fork) or route.target
    if former != route.target:
        _check_may_start_over(clone, BranchPlan(name, route, fork, head, head, pull), former)
        return afresh()
    if pull is None and (ended or fork == head):
        if clone.only_miracle_wrote(head, f"^{fork}"):
            return afresh()
        if any(old.is_merged for old in ended):
            return afresh(keeps_head=True)
    return BranchPlan(name, route, fork, head, head, pull)


def _made_for(clone: Clone, head: str, fork: str) -> str | None:
    """Return the base that Miracle's latest commit on the branch names, or None if it has made none."""
    message = clone.messages("-1", "--first-parent", f"--grep=^{TRAILER}: ", f"{fork}..{head}")[0]
    named = re.search(rf"(?m)^{BASE_TRAILER}: (.+)$", message.rpartition("\n\n")[2])
    return named[1] if named else clone.default_branch if message else None


def _check_may_start_over(clone: Clone, branch: BranchPlan, former: str) -> None:
    """The branch would bring `former`'s own commits along. Only Miracle's work may be dropped for a new start."""
    former_tip = clone.fetch(f"refs/heads/{former}")
    left_at = (former_tip and clone.merge_base(branch.start, former_tip)) or branch.base
    if not clone.only_miracle_wrote(branch.start, f"^{left_at}", f"^{branch.base}"):
        why, remedy = "holds people's commits", "Rename or delete that branch"
    elif branch.pull and REPORT_START not in branch.pull.body:
        why, remedy = "has a pull request that is not Miracle's", "Close that"
    else:
        return
    raise CannotMove(
        f"`{branch.name}` was made for `{former}` and {why}, so Miracle does not start it again on `{branch.target}`. "
        f"{remedy}, then comment `/miracle fix --base {branch.target}`."
    )


def plan_again(clone: Clone, api: Api, earlier: BranchPlan) -> BranchPlan:
    """Return the plan for the same work on the branch as it is now."""
    clone.refresh_tips(f"refs/heads/{earlier.name}", f"refs/heads/{earlier.target}")
    if earlier.is_bound and earlier.pull:
        now = plan_for_pull(clone, api, api.pull(earlier.pull.number), earlier.route.prefix)
    else:
        now = plan_for_own_branch(clone, api, earlier.name, earlier.route, earlier.start)
    return with_base_merged(clone, now, earlier.merged)


def with_base_merged(clone: Clone, branch: BranchPlan, commit: str) -> BranchPlan:
    """Start from a draft merge of the base's `commit`, if one is given. Conflicts in text are left for the model.

    The same commits always give the same draft, so a later job can make it again.
    """
    head = branch.head
    if not (commit and head and branch.pull) or branch.replaces_head:
        return branch
    # What a merge brings in passes no guardrail, so it must come from the base.
    if not clone.is_recent_ancestor(commit, clone.branch_tip(branch.target)):
        raise MiracleError(f"Nothing was pushed, since {commit[:7]} is no longer on the base branch.")
    if clone.merge_base(head, commit) == commit:
        return branch
    tree, stages = _merge(clone, head, commit)
    timeless = f"{NAME} <{EMAIL}> 0 +0000"
    draft = f"tree {tree}\nparent {head}\nparent {commit}\nauthor {timeless}\ncommitter {timeless}\n\nMerge\n"
    start = clone.git.text("hash-object", "-w", "-t", "commit", "--stdin", stdin=draft.encode())
    return replace(branch, base=commit, start=start, merged=commit, conflicts=tuple(stages))


def with_latest_base(clone: Clone, branch: BranchPlan, tip: str, guardrails: GuardrailSettings) -> BranchPlan:
    """As `with_base_merged`, but raise for conflicts in protected files, and for those that git left unmarked."""
    branch = with_base_merged(clone, branch, tip)
    if not (branch.conflicts and branch.head):
        return branch
    _, stages = _merge(clone, branch.head, branch.merged)
    marked = paths_with_markers(clone, branch, branch.start, stages)

    def is_for_the_model(path: str) -> bool:
        is_moved_aside = path.endswith(("~ours", "~base"))
        is_plain = path in marked or (stages[path] in _CHANGED_AND_DELETED and not is_moved_aside)
        return is_plain and not is_protected(path, guardrails)

    if hard := [f"`{path}`" for path in stages if not is_for_the_model(path)]:
        raise MiracleError(
            f"The base conflicts with this branch in {', '.join(hard[:10])}. Miracle resolves conflicts only in text "
            "files that are not protected, so merge the base by hand."
        )
    return branch


def paths_with_markers(clone: Clone, branch: BranchPlan, commit: str, paths: Iterable[str]) -> list[str]:
    """Return the paths with conflict markers. A look-alike that a parent has, such as an underline, does not count."""

    def has_markers(path: str) -> bool:
        content = clone.read(commit, path) or b""
        found = len(_MARKER_LINE.findall(content))
        inherited = (len(_MARKER_LINE.findall(clone.read(parent, path) or b"")) for parent in branch.parents)
        return found > 0 and (found > sum(inherited) or bool(_OWN_MARKER_LINE.search(content)))

    return list(filter(has_markers, paths))


def _fork_point(clone: Clone, name: str, head: str, target: str) -> str:
    if fork := clone.merge_base(head, clone.branch_tip(target)):
        return fork
    raise MiracleError(f"`{name}` shares no history with `{target}`. Rename or delete it, then ask again.")


def _merge(clone: Clone, head: str, commit: str) -> tuple[str, dict[str, set[str]]]:
    """Return the merged tree, and the stages of each path that is in conflict."""
    for label, each in (("ours", head), ("base", commit)):  # The markers carry these names.
        clone.git.run("update-ref", f"refs/heads/{label}", each)
    try:
        output = clone.git.run("merge-tree", "--write-tree", "-z", "--no-messages", "ours", "base", accept=(0, 1))
    except GitError as error:
        raise SetupError(f"The base could not be merged, which takes git 2.38 or later. {error}") from None
    tree, *entries = filter(None, output.decode(errors="surrogateescape").split("\0"))
    stages = defaultdict(set)
    for entry in entries:
        details, _, path = entry.partition("\t")
        stages[path].add(details[-1])
    return tree, stages
