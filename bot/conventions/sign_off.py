"""Whether commits need a `Signed-off-by` trailer."""

import re
from collections.abc import Sequence

from bot.conventions.commitlint import commitlint_rules
from bot.conventions.disclosure import ABOUT_AI
from bot.conventions.files import Files
from bot.conventions.history import mostly
from bot.conventions.prose import Passage, mentions

_NAMED = re.compile(r"(?i)\bsign(ed|ing|s)?[- ]?off|\bDCO\b|certificate of origin|(?-i:\bcommit( -\w+)* -[a-z]?s)")
_OF_COMMITS = re.compile(r"(?i)off-by|\bDCO\b|of origin|commit|signoff|your (work|patch|contribution|change)")
_OF_REVIEWS = re.compile(
    r"(?i)(maintainers?|reviewers?|owners?|team) (\w+ ){0,2}sign|off (from|by) (a|an|one|two|the)\b"
)
_CHECKED = re.compile(
    r"(?im)\b(uses|id|repo|run|entry|name):.*(\bdco\b|\b(check|require|verify)[-_ ]sign(ed)?[-_]?off)"
    r"|\b(grep|match|includes|test|trailers)\b.*signed-off-by|\bid:.*sign(ed)?-?off"
)


def needs_sign_off(files: Files, said: Sequence[Passage], history: Sequence[str]) -> bool:
    """A check that would fail counts most, then what the guide says, then what people do."""
    if _is_checked(files):
        return True
    found = [(clause, refused) for clause, refused in mentions(said, _NAMED) if not _OF_REVIEWS.search(clause)]
    stances = [refused for clause, refused in found if _OF_COMMITS.search(clause) or (refused and len(clause) < 60)]
    if any(refused and ABOUT_AI.search(clause) for clause, refused in found):  # Only a person may certify.
        return False
    if stances:
        return stances.count(False) > stances.count(True)
    signed = [bool(re.search(r"(?im)^signed-off-by: ", message)) for message in history]
    return bool(files.find(r"dco(\.md|\.txt)?")) or mostly(signed, 0.85)


def _is_checked(files: Files) -> bool:
    rules = commitlint_rules(files) or {}
    trailers = [rules[name] for name in ("signed-off-by", "trailer-exists") if name in rules]
    contrib = str(files.data(".gitlint", "general", "contrib"))
    hooks = [text for path, text in files.automation.items() if "commit-msg" in path]
    return bool(
        files.find(r"\.github/dco\.ya?ml")
        or any(rule.always and "signed" in "".join(rule.values or ["signed"]).lower() for rule in trailers)
        or re.search(r"requires-signed-off-by|\bCC1\b", contrib)
        or any("signed-off-by" in text.lower() for text in hooks)
        or any(map(_CHECKED.search, files.automation.values()))
    )
