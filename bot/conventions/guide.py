"""Shortens a contributing guide to the parts that bear on a patch."""

import re
from itertools import groupby

from bot.conventions.documents import guides
from bot.conventions.files import Files
from bot.conventions.prose import Passage, passages
from bot.core.text import one_line

CHARACTERS = 3600
LEFT_OUT = "Left out, wholly or in part: "
_ABOUT_PATCHES = re.compile(
    r"(?i)\b(test|change ?log|news|style|docstring|typ(e|ing)|convention|format|lint|commit mess|nam(e|ing)|comment|"
    r"compatib|deprecat|public|API\b|dependenc|import|exception|error|function|generated|header|line|code|coding|doc)"
)
_ABOUT_PROCESS = re.compile(
    r"(?i)\b(install|clon(e|ing)|fork|virtual ?env|venv|report|releas(e|ing)\b(?! note)|conduct|sponsor|donat|translat|"
    r"triag|security|thank|welcome|question|set(ting)? ?up|environment|backport|maintainer|licen[sc]|join|stale|"
    r"git (checkout|push|remote|pull|rebase)|squash|merg(e|ing)\b|feature request|contents|getting started|"
    r"(github|issue|PR|pull request) labels|life ?cycle of|(issue|request) life ?cycle)"
)
_RULE = re.compile(r"(?i)\b(must|should|always|never|don't|do not|avoid|prefer|required?|make sure|ensure|use|add)\b")
_NOISE = re.compile(
    r"(?s:<!--.*?(?:-->|\Z))|^(\[[^\]\n]+\]|\.\. _[^:\n]+):.*|(?<=\])\(http[^)\s]*\)| <http[^>\s]*>", re.MULTILINE
)


def guide_advice(files: Files) -> tuple[list[str], str]:
    """Return the guide's paths, and its text."""
    paths = guides(files)
    return paths, shortened("\n\n".join(map(files.text, paths)))


def shortened(guide: str) -> str:
    guide = _NOISE.sub("", guide).strip()
    if len(guide) <= CHARACTERS // 2:
        return guide
    parts = _with_their_examples(guide)
    worth = [_worth(part) for part in parts]
    kept, room = set(), CHARACTERS
    for at in sorted(range(len(parts)), key=lambda at: -worth[at]):
        if worth[at] > -2 and len(parts[at].text) + 20 < room:
            kept.add(at)
            room -= len(parts[at].text) + 20
    sections = groupby((parts[at] for at in sorted(kept)), key=lambda part: part.heading)
    lines = [line for heading, own in sections for line in (heading and f"# {heading}", *(each.text for each in own))]
    if left_out := dict.fromkeys(part.heading or "the opening" for at, part in enumerate(parts) if at not in kept):
        lines.append(f"({LEFT_OUT}{one_line('; '.join(left_out), 400)})")
    return "\n".join(filter(None, lines))


def _with_their_examples(guide: str) -> list[Passage]:
    """Join to each passage what would make no sense without it."""
    parts: list[Passage] = []
    for part in dict.fromkeys(passages(guide)):
        last = parts[-1] if parts else None
        is_bound = last and (last.text.endswith(":") or part.text.startswith((" ", "\t", "```", ".. code")))
        if last and is_bound and last.heading == part.heading:
            parts[-1] = Passage(part.heading, f"{last.text}\n{part.text}")
        else:
            parts.append(part)
    return parts


def _worth(part: Passage) -> float:
    def count(pattern: re.Pattern[str], text: str) -> int:
        return min(len(pattern.findall(text)), 3)

    of_heading = 2 * bool(_ABOUT_PATCHES.search(part.heading)) - 4 * bool(_ABOUT_PROCESS.search(part.heading))
    of_text = count(_ABOUT_PATCHES, part.text) + 1.5 * count(_RULE, part.text) - 2 * count(_ABOUT_PROCESS, part.text)
    return of_heading + of_text - len(part.text) / 300 - 0.5
