"""Finds the places in a pull request template that ask for an answer."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from bot.conventions.disclosure import ABOUT_AI

if TYPE_CHECKING:
    from markdown_it.token import Token

MOST_BYTES = 20_000
_MOST_ANSWERS = 25
_COMMENT = re.compile(r"(?<!`)(`++)[^`\n]+\1|(<!--.*?(?:-->|\Z))", re.DOTALL)
_TICKED = re.compile(r"(?m)^([ \t>]*(?:(?:[-*+]|\d+[.)])[ \t]+)+)\[[xX]\]")
_BOX = re.compile(r"(?m)^[ \t>]*(?:[-*+]|\d+[.)])\s+\[ ?\]")
_OTHER_MATTER = re.compile(r"(?m)^ *([-*_]{3,} *$|<details|\[.+\]: )")
_LABEL = re.compile(
    r"(?:[-*] |\d\. )?(?:\*\*|__)([^*]{3,120}?)(?<!\.)(?:\*\*|__):?(?: *\(.*\))?"
    r"|<h\d>(.+)</h\d>|([A-Z][\w /]{2,30}):"
)
_BLANK = re.compile(
    r"(?i)\s*([-*] *|\d\. *)?(<?(\.\.\.|…)>?\s*|TODO|TBD)?|(replace this (text|line)|enter [\w ]+ here)[\w ]*\.?"
)
_TO_REPLACE = re.compile(r"(?im)^\*\*replace this [^*<`#]*\*\*$")
_NUMBER = r"\d*[xXN?_]{1,6}\b|0+\b|1234?5?\b|(?i:issue[-_ ]?(?:number|no|id)?)\b|[(<\[{]+[\w #-]*[)>\]}]+(?!\()"
_ISSUE = re.compile(
    r"(?P<words>\b(?i:fix(?:e[sd])?|close[sd]?|resolve[sd]?|issue(?: number)?|relate[sd] to|refs?)\b[*:]*)"
    rf"(?: *# ?(?:{_NUMBER}|(?=[ .]*$))| +[(<\[{{]#?(?i:issue|link)[\w #-]*[)>\]}}](?!\()|(?<=:) *(?:N/A)?(?= *$))"
)
_CLOSING = re.compile(r"(?i)`[^`]*`|(\b(?:fix(?:e[sd])?|close[sd]?|resolve[sd]?)\b[*:]* *#)(\d+)")
_ASKS = re.compile(r"(?i)\?|\b(describe|list|add|include|explain|provide|paste|attach|mention|any|if)\b")
_KINDS = {  # The first that matches a heading says what it asks for.
    "disclosure": ABOUT_AI.pattern,
    "": r"(?i)check ?list|before (you )?(submit|merg)|thank",
    "unknown": r"(?i)breaking|screenshot|risk|security|performance|migrat|deploy|rollback|reviewer|impact|"
    r"\bdoc(s|umentation)\b|user.facing|alternative|compatib|dependenc",
    "more": r"(?i)additional|(other|further|extra) (comm|info|note|context)|anything else|^(notes|comments)\W*$",
    "type": r"(?i)\b(type|kind)s? of\b|\b(pr|change) type|^type\b|feature\W.*\bbug",
    "proof": r"(?i)\btest|verif|validat|\bQA\b|proof|evidence",
    "issue": r"(?i)^(\w+ ){0,2}(issue|ticket)s?\b|^related|^references?\b|^(fixes|closes|links?)\W*$",
    "note": r"(?i)release.?notes?|change ?log",
    "expected": r"(?i)^(expected|desired|intended) (behavio|result|outcome)",
    "files": r"(?i)\bfiles\b",
    "why": r"(?i)^\W*why|^motivation|^context|^background|rationale|^(the )?problem|current behavio|reason",
    "summary": r"(?i)^(?!(does|is|are|did|has|will)\b).*(summar|descri|\bwhat|purpose|overview|change|solution|"
    r"approach|about|goal|\bhow\b|detail|behavio|implement)",
}
ANSWERS = (*filter(None, _KINDS), "above")
_BY_BOXES = ("unknown", "more", "type", "note")  # Where there are boxes, they are the answer.
_RAW_HTML_ENDS = {"<!--": "-->", "<?": "?>", "<![cdata[": "]]>", "<!": ">"} | {
    f"<{name}": f"</{name}>" for name in ("pre", "script", "style", "textarea")
}
_CONTAINERS = ("table", "blockquote", "div", "details", "sub", "sup", "s", "del", "strike")


def with_places(template: str, issue: int | None) -> list[tuple[str, str]]:
    """Return the template in pieces. Each has the kind of answer that follows it, if one does."""
    lines = closed(_within_limit(_TICKED.sub(r"\1[ ]", _TO_REPLACE.sub("", template)))).split("\n")
    visible, headings = _outline(lines)
    for at, line in enumerate(visible):
        if at not in headings and not _BOX.match(line):
            lines[at], visible[at] = (_numbered(each, line, issue) for each in (lines[at], line))
        if _CLOSING.search(visible[at]):  # An example's number must close no other issue.
            lines[at] = _CLOSING.sub(lambda m: m[0] if m[2] in (None, str(issue)) else f"{m[1]}\u200b{m[2]}", lines[at])
    places = dict(list(_places(visible, headings, issue))[:_MOST_ANSWERS])
    taken: list[str] = []
    for kind in places.values():
        stands_in = kind in ("why", "expected") and "summary" not in (*taken, *places.values())
        again = "files" if kind == "summary" and "files" not in (*taken, *places.values()) else "above"
        taken.append("summary" if stands_in else again if kind in taken and kind not in ("unknown", "issue") else kind)
    places = ({} if "summary" in taken else {0: "summary"}) | dict(zip(places, taken, strict=True))
    kept = [
        None if line.strip() and line == visible[at] and _BLANK.fullmatch(line) else line
        for at, line in enumerate(lines)
    ]
    pieces = zip([0, *places], [*places, len(lines)], [*places.values(), ""], strict=True)
    return [
        ("\n".join(each for each in kept[start:end] if each is not None).strip("\n"), kind)
        for start, end, kind in pieces
    ]


def closed(text: str) -> str:
    """End any comment, code block or element that is open at the end, and would swallow what follows."""
    if not re.search("[<`~]", text):
        return text
    tokens = _parse(f"{text}\n\nend")
    last = tokens[-1]
    if last.type == "fence":
        text += f"\n{last.markup}"
    elif last.type == "html_block":
        opening = last.content.lstrip().lower()
        text += "\n" + next((end for start, end in _RAW_HTML_ENDS.items() if opening.startswith(start)), "")
    html = "".join(each.content for token in tokens for each in (token, *(token.children or ())) if "html" in each.type)
    html = _COMMENT.sub("", html).lower()
    ends = "".join(
        f"</{name}>" * (len(re.findall(rf"<{name}[\s>]", html)) - html.count(f"</{name}>")) for name in _CONTAINERS
    )
    return f"{text}\n\n{ends}" if ends else text


def _within_limit(template: str) -> str:
    if len(template.encode()) > MOST_BYTES:
        template = _COMMENT.sub(lambda found: "" if found[2] else found[0], template)
    cut = template.encode()[:MOST_BYTES].decode(errors="ignore")
    kept = "\n".join(cut.split("\n")[:400])
    return kept if kept == template else f"{closed(kept)}\n\n_The rest of the template is left out: it is too long._"


def _outline(lines: list[str]) -> tuple[list[str], dict[int, tuple[int, int]]]:
    """Return the lines with code and comments masked, and by each heading's line its end and its level."""
    tokens, visible = _parse("\n".join(lines)), list(lines)
    for start, end in (token.map for token in tokens if token.map and token.type == "fence"):
        visible[start:end] = ["\0"] * (end - start)
    masked = _COMMENT.sub(lambda found: re.sub(".", " ", found[0]) if found[2] else found[0], "\n".join(visible))
    visible = masked.split("\n")
    opened = [(token.map, int(token.tag[1])) for token in tokens if token.map and token.type == "heading_open"]
    headings = {start: (end, level) for (start, end), level in opened if visible[start].strip()}
    for at, line in enumerate(visible):
        label = _LABEL.fullmatch(line.rstrip())
        # Under real headings, a plain `Label:` is part of its section.
        is_in_section = label and opened and (label[3] or _kind(line) in ("unknown", "more"))
        if label and not is_in_section and not (label[3] and _ISSUE.search(line)):
            headings.setdefault(at, (at + 1, 7))
    return visible, dict(sorted(headings.items()))


def _places(visible: list[str], headings: dict[int, tuple[int, int]], issue: int | None) -> Iterator[tuple[int, str]]:
    """Yield the line before which each answer goes, and its kind."""
    for at, end in zip(headings, [*list(headings)[1:], len(visible)], strict=False):
        start, level = headings[at]
        body = "\n".join(line for line in visible[start:end] if not _BLANK.fullmatch(line))
        kind, has_boxes = _kind(visible[at]), _BOX.search(body)
        is_parent = not body and end in headings and headings[end][1] > level
        asks_nothing = is_parent or (body.strip("\0\n") and not _ASKS.search(visible[at] + body))
        if kind in ("unknown", "more") and asks_nothing:
            continue
        if (kind in _BY_BOXES and has_boxes) or (kind == "issue" and f"#{issue}" in body):
            continue
        if kind:
            comes_first = has_boxes or _OTHER_MATTER.search(body)
            yield next(each for each in range(start, end) if visible[each].strip()) if comes_first else end, kind


def _kind(heading: str) -> str:
    words = re.sub(r"^[^A-Za-z]*|:\w+:|[*_]", "", re.sub(r"</?h\d>", "", heading)).strip()
    return next((kind for kind, pattern in _KINDS.items() if re.search(pattern, words)), "unknown")


def _numbered(line: str, visible: str, issue: int | None) -> str:
    """Put the number in each placeholder. With no issue, an example such as `Fixes #123` must not close that one."""
    for found in reversed(list(_ISSUE.finditer(visible))):
        is_label = "#" not in found[0] and found[0].rstrip().endswith(":")
        if visible.count("`", 0, found.start()) % 2 or (
            is_label and re.search(r"(?i)\b(?!related)\w", visible[: found.start()])
        ):
            continue
        words = f"{found['words']} #{issue}" if issue else re.sub(r"#(?=\d)", "#\u200b", found[0])
        line = line[: found.start()] + words + line[found.start() + len(found[0].rstrip()) :]
    return line


def _parse(text: str) -> list["Token"]:
    from markdown_it import MarkdownIt

    return MarkdownIt().parse(text)
