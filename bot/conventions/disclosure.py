"""Whether AI work must be disclosed, and in what form."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from bot.conventions.prose import Passage, clauses, mentions, refuses

ABOUT_AI = re.compile(
    r"\b(AI|GenAI|LLMs?)\b|(?i:\b(generative|artificial intelligence|language models?|copilot|chatgpt|"
    r"coding (agents?|assistants?)|machine.generated)\b)"
)
_ASKS = re.compile(
    r"(?i)\b((un)?disclos\w+|declare|say so|tell us|let us know|be transparent|"
    r"(mention|state|indicate|say|mark|label|identify|credit|attribute)(s|e?d|led)?\b|"
    r"(note|acknowledge|name|include|add|explain|describe)\b(?=.*\b(pull request|PRs?|description|commit)\b))"
)
_TRAILER = re.compile(
    r"(?i)\b((?:ai-)?(?:assisted|generated|co-authored|co-developed)-(?:by|with)\b|ai-[\w-]+(?=: ?[<\[\w]))"
    r"(?:: *([^\s`\"]+))?"
)
_PREFERRED = ("generated", "assisted", "ai-", "co-")  # Miracle writes the whole patch, so the first is the truest.
_SENTENCE = re.compile(r"[\"`\u201c](This (?:PR|pull request|change|contribution|patch)\b[\w ,./-]+)[\"`\u201d]")
_NOT_OURS_TO_SAY = re.compile(
    r"(?i)review|underst|verif|check|test|human|\b(I|me|my|no|not|without|part\w*)\b|claude|gpt|pilot"
)
_SECTION = re.compile(r"(?m)(?:^|`)#+ (AI\b[\w /-]*)|[\"`\u201c](AI\b[\w /-]*)[\"`\u201d] (?:section|heading)")


@dataclass(frozen=True)
class Disclosure:
    """The description always says it. These are the further forms that a project asks for."""

    trailer: str = ""  # Its name, such as `Assisted-by`.
    example: str = ""  # The first word of the value that the project shows.
    sentence: str = ""
    heading: str = ""

    def line(self, name: str, model: str, address: str = "") -> str:
        """Return the trailer, if one is asked for."""
        value = f"{name} ({model})" if model else name
        if self.example.lower().rstrip(".") in ("yes", "true"):
            value = self.example.rstrip(".")
        elif model and re.search(r"[\w>\]]:[\w<\[]", self.example):
            value = f"{name}:{model}"
        elif self.trailer.lower().startswith("co-"):
            value = f"{value} {address}".strip()
        return f"{self.trailer}: {value}" if self.trailer else ""


def asked_disclosure(said: Sequence[Passage]) -> Disclosure | None:
    is_near = [bool(ABOUT_AI.search(f"{each.heading} {each.text}")) for each in said]
    # An example follows the passage that asks for it.
    about = [
        each
        for at, each in enumerate(said)
        if is_near[at] or (at and is_near[at - 1] and ":" in said[at - 1].text[-3:]) or "ssisted-by" in each.text
    ]
    named = [
        (found, refuses(each, found)) for part in about for each in clauses(part) for found in _TRAILER.finditer(each)
    ]
    refused = {found[1].lower() for found, is_refused in named if is_refused}
    wanted = [
        found
        for word in _PREFERRED
        for found, _ in named
        if word in found[1].lower() and found[1].lower() not in refused
    ]
    if not wanted and all(is_refused for _, is_refused in mentions(about, _ASKS)):
        return None
    text = "\n".join(each.text for each in about)
    trailer = wanted[0][1] if wanted else ""
    examples = [found[2] for found in wanted if found[2] and found[1].lower() == trailer.lower()]
    sentences = [each for each in _SENTENCE.findall(" ".join(text.split())) if ABOUT_AI.search(each)]
    section = _SECTION.search(text)
    return Disclosure(
        trailer=trailer[:1].upper() + trailer[1:],
        example=next(iter(examples), ""),
        sentence=next((each for each in sentences if not _NOT_OURS_TO_SAY.search(each)), ""),
        heading=(section[1] or section[2]).strip() if section else "",
    )
