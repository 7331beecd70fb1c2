"""Finds what would make GitHub refuse a branch, before the model is paid for its patch."""

from dataclasses import replace
from difflib import get_close_matches

from bot.core.errors import SetupError
from bot.core.markdown import code
from bot.core.text import one_line
from bot.github.branch import BranchPlan
from bot.github.client.api import Api
from bot.github.client.records import optional
from bot.github.clone import EMAIL, Clone
from bot.github.naming import is_own_branch
from bot.github.rules import SIGNATURES, BranchRule, BranchRules

_PERSONAL_TOKENS = ("ghp_", "github_pat_", "gho_", "ghu_")  # GitHub signs no commit for these.
_NEED_A_MERGE = ("update", "pull_request", "merge_queue", "required_deployments")
_NEED_CI = ("required_status_checks", "workflows")
_BYPASS = "Leave that branch out of the ruleset, or give Miracle the token of an app that may bypass it."
_OTHER_PREFIX = "Set `pull_request.branch_prefix`"


def reason_not_to_target(clone: Clone, target: str, prefix: str) -> str | None:
    if not target:
        return "`--base` needs the name of a branch."
    if is_own_branch(target, prefix):
        return f"{code(target)} is one of Miracle's own branches, so it is no base for another."
    if clone.tip(f"refs/heads/{target}"):
        return None
    near = get_close_matches(target[:200], clone.branch_names(), 1)
    hint = f" Did you mean {code(near[0])}?" if near else ""
    return f"The repository has no branch {code(one_line(target, 100))}.{hint}"


def as_pushed(clone: Clone, branch: BranchPlan, rules: BranchRules) -> BranchPlan:
    """Where force pushes are blocked, keep the old commits as history.

    Only Miracle's may be kept so. Any other would count as merged, and a later merge would then undo its changes.
    """
    if branch.head and branch.replaces_head and rules.has("non_fast_forward"):
        return replace(branch, keeps_head=clone.only_miracle_wrote(branch.head, f"^{branch.start}"))
    return branch


def check_branch(clone: Clone, api: Api, branch: BranchPlan, rules: BranchRules, token: str | None) -> None:
    """Raise `SetupError` with the remedy. `token` is None if another job will push, with a token of its own."""
    if token is not None:
        clone.check_write_access(branch.start)
    if branch.head is None:
        for other in clone.branch_names():
            if branch.name.startswith(f"{other}/") or other.startswith(f"{branch.name}/"):
                raise SetupError(
                    f"Git cannot make the branch `{branch.name}` while there is one called `{other}`. "
                    f"{_OTHER_PREFIX}, or rename that branch."
                )
    branch = as_pushed(clone, branch, rules)
    for rule in rules.on_branch:
        refusal = _branch_refusal(rule, branch) or _commit_refusal(rule, rules, token or "")
        if refusal and not (rule.ruleset and api.may_bypass(rule.ruleset)):
            raise SetupError(f"Miracle did not start, because a ruleset would refuse its push. {refusal}")


def _branch_refusal(rule: BranchRule, branch: BranchPlan) -> str | None:
    name, is_new = f"`{branch.name}`", branch.head is None
    if rule.kind == "creation" and is_new:
        return f"It restricts who may create {name}. {_BYPASS} Another `pull_request.branch_prefix` may do too."
    if rule.kind == "branch_name_pattern" and is_new and not rule.accepts(branch.name):
        return f"A branch's name {rule.demand}, and this one is {name}. {_OTHER_PREFIX} to fit."
    if rule.kind in _NEED_A_MERGE and not is_new:
        return f"Its rule `{rule.kind}` allows no direct push to {name}. {_BYPASS}"
    if rule.kind in _NEED_CI and not (is_new and optional(rule.parameters, "do_not_enforce_on_create")):
        return f"Its rule `{rule.kind}` wants CI to pass on a commit before it reaches {name}. {_BYPASS}"
    if rule.kind == "required_linear_history" and len(branch.parents) > 1:
        return f"It allows no merge commit on {name}. Rebase or delete the branch by hand, then ask again."
    if rule.kind == "non_fast_forward" and branch.replaces_head:
        return f"It allows no force push to {name}, which holds work for another base. Delete it, then ask again."
    return None


def _commit_refusal(rule: BranchRule, rules: BranchRules, token: str) -> str | None:
    committer = "noreply@github.com" if rules.wants_signature else EMAIL
    address = {"commit_author_email_pattern": EMAIL, "committer_email_pattern": committer}.get(rule.kind)
    if address and not rule.accepts(address):
        return f"By its rule `{rule.kind}`, the address {rule.demand}. Allow `{address}` too."
    if rule.kind == SIGNATURES and token.startswith(_PERSONAL_TOKENS):
        return (
            "It demands signed commits, and GitHub signs none for a personal token. "
            "Leave `github-token` at its default, or pass a GitHub App's token."
        )
    return None
