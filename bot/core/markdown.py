"""Untrusted text as Markdown that only shows it: no mention, reference, link, image, HTML or heading."""

import re

_BREAK = "\u200b"  # GitHub finds mentions and references after it has undone backslash escapes.
_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_CODE_SPAN = re.compile(r"(?<!`)(`+)(?!`)(.+?)(?<!`)\1(?!`)")
_FENCED_BLOCK = re.compile(r"^ *```.*\n((?:.*\n)*?) *``` *$", re.MULTILINE)
_SYNTAX = re.compile(r"[\\`*\[\]~$]|(?<![^\W_])_|_(?![^\W_])")
_BLOCK_START = re.compile(r"^(?=[-+=#|:])|^\d+(?=[.)])")
_LIVE = re.compile(r"@|#(?=\d)|GH-(?=\d)|:(?=//)|www(?=\.)", re.IGNORECASE)
_LIST_ITEM = re.compile(r"\s*([-*+]|\d{1,2}\.) +(?=\S)")


def printable(value: object) -> str:
    """Without terminal escapes, control characters and bytes that were no text."""
    lines = _COLOURS.sub("", str(value)).replace("\r\n", "\n").replace("\r", "\n")
    return _UNPRINTABLE.sub("\ufffd", lines)


def log_line(value: object) -> str:
    """One line for a terminal or a job log, which a runner cannot take for a workflow command."""
    line = " ".join(printable(value).splitlines()).replace("##[", "## [")
    return re.sub(r"^(\s*):(?=:)", r"\1: ", line)


def code(value: object) -> str:
    content = _verbatim(value).replace("\n", " ").strip() or " "
    ticks = "`" * (_longest_ticks(content) + 1)
    padding = " " if "`" in content else ""
    return f"{ticks}{padding}{content}{padding}{ticks}"


def fenced(value: object, language: str = "text") -> str:
    content = _verbatim(value).strip("\n")
    fence = "`" * max(3, _longest_ticks(content) + 1)
    return f"{fence}{language}\n{content}\n{fence}"


def text(value: object) -> str:
    """One line. Its code spans stay code."""
    pieces = _CODE_SPAN.split(" ".join(printable(value).split()))
    line = _escaped(pieces[0])
    for span, rest in zip(pieces[2::3], pieces[3::3], strict=True):
        line += code(span) + _escaped(rest)
    return _BLOCK_START.sub(r"\g<0>\\", line)


def prose(value: object) -> str:
    """Paragraphs. Their lists, code spans and code blocks are kept."""
    blocks = []
    for index, piece in enumerate(_FENCED_BLOCK.split(printable(value))):
        lines = fenced(piece) if index % 2 else "\n".join(map(_prose_line, piece.strip().splitlines()))
        blocks.append(lines)
    return "\n\n".join(filter(None, blocks))


def quoted(value: object) -> str:
    """Somebody else's words, set apart from Miracle's own."""
    return "\n".join(f"> {line}".rstrip() for line in prose(value).split("\n"))


def cell(markdown: str) -> str:
    """Inert Markdown from `text` or `code`, made fit for a table."""
    return markdown.replace("|", "\\|")


def _prose_line(line: str) -> str:
    item = _LIST_ITEM.match(line)
    return f"{item[1]} {text(line[item.end() :])}" if item else text(line)


def _escaped(plain: str) -> str:
    inert = _SYNTAX.sub(r"\\\g<0>", _LIVE.sub(rf"\g<0>{_BREAK}", plain))
    return inert.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _verbatim(value: object) -> str:
    # Miracle knows its own posts by HTML comments, which it looks for in the raw text.
    return printable(value).replace("<!--", f"<!{_BREAK}--")


def _longest_ticks(content: str) -> int:
    return max(map(len, re.findall("`+", content)), default=0)
