"""What a repository's rulesets demand of a branch, and of the branch that it is to be merged into."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from bot.github.client.api import Api
from bot.github.client.records import optional, text

SIGNATURES = "required_signatures"


@dataclass(frozen=True)
class BranchRule:
    kind: str
    ruleset: int
    parameters: Any

    def accepts(self, value: str) -> bool:
        """For a rule with a pattern. One that Python cannot read is left for GitHub to apply."""
        operator, pattern = text(self.parameters, "operator"), text(self.parameters, "pattern")
        literal = {"starts_with": r"\A{}", "ends_with": r"{}\Z", "contains": "{}"}.get(operator)
        if "[:" in pattern and not literal:  # Python misreads a POSIX class.
            return True
        try:
            found = re.search(literal.format(re.escape(pattern)) if literal else pattern.replace(r"\z", r"\Z"), value)
        except re.error:
            return True
        return bool(found) != bool(optional(self.parameters, "negate"))

    @property
    def demand(self) -> str:
        verbs = {"starts_with": "start with", "ends_with": "end with", "contains": "contain"}
        verb = verbs.get(text(self.parameters, "operator"), "match")
        return (
            f"must {'not ' if optional(self.parameters, 'negate') else ''}{verb} `{text(self.parameters, 'pattern')}`"
        )


@dataclass(frozen=True)
class BranchRules:
    on_branch: Sequence[BranchRule]  # GitHub applies these to the push,
    on_target: Sequence[BranchRule]  # and these to the merge.
    wants_signature: bool

    def has(self, kind: str) -> bool:
        return any(rule.kind == kind for rule in self.on_branch)

    @property
    def for_messages(self) -> list[BranchRule]:
        return [rule for rule in (*self.on_branch, *self.on_target) if rule.kind == "commit_message_pattern"]

    def allow_message(self, message: str) -> bool:
        return all(rule.accepts(message.strip()) for rule in self.for_messages)


def read_rules(api: Api, branch: str, target: str) -> BranchRules:
    on_branch, on_target = (
        [
            BranchRule(text(each, "type"), optional(each, "ruleset_id") or 0, optional(each, "parameters"))
            for each in listed
        ]
        for listed in map(api.rules_for, (branch, target))
    )
    is_in_ruleset = any(rule.kind == SIGNATURES for rule in (*on_branch, *on_target))
    return BranchRules(on_branch, on_target, is_in_ruleset or api.protection_demands_signatures(target))
