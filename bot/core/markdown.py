"""Escapes untrusted text for Markdown, so that it makes no mention, reference, link, image, HTML or heading."""

import re

_BREAK = "\u200b"  # A zero-width space. A backslash does not stop GitHub from finding mentions and references.
_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_CODE_SPAN = re.compile(r"(?<!`)(`+)(?!`)(.+?)(?<!`)\1(?!`)")
_FENCED_BLOCK = re.compile(r"^ *```.*\n((?:.*\n)*?) *``` *$", re.MULTILINE)
_SYNTAX = re.compile(r"[\\`*\[\]~$]|(?<![^\W_])_|_(?![^\W_])")
_BLOCK_START = re.compile(r"^(?=[-+=#|:])|^\d+(?=[.)])")
_LIVE = re.compile(r"@|#(?=\d)|GH-(?=\d)|:(?=//)|www(?=\.)", re.IGNORECASE)
_LIST_ITEM = re.compile(r"\s*([-*+]|\d{1,2}\.) +(?=\S)")


def printable(value: object) -> str:
    """Remove terminal colours, and replace control characters and undecodable bytes."""
    lines = _COLOURS.sub("", str(value)).replace("\r\n", "\n").replace("\r", "\n")
    return _UNPRINTABLE.sub("\ufffd", lines)


def log_line(value: object) -> str:
    """Return one line for a terminal or a job log, which GitHub cannot take for a workflow command."""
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
    """Escape text as one line, keeping its code spans."""
    pieces = _CODE_SPAN.split(" ".join(printable(value).split()))
    line = _escaped(pieces[0])
    for span, rest in zip(pieces[2::3], pieces[3::3], strict=True):
        line += code(span) + _escaped(rest)
    return _BLOCK_START.sub(r"\g<0>\\", line)


def prose(value: object) -> str:
    """Escape paragraphs, keeping their lists, code spans and code blocks."""
    blocks = []
    for index, piece in enumerate(_FENCED_BLOCK.split(printable(value))):
        lines = fenced(piece) if index % 2 else "\n".join(map(_prose_line, piece.strip().splitlines()))
        blocks.append(lines)
    return "\n\n".join(filter(None, blocks))


def quoted(value: object) -> str:
    """Escape somebody else's words as a block quote."""
    return "\n".join(f"> {line}".rstrip() for line in prose(value).split("\n"))


def cell(markdown: str) -> str:
    """Make the result of `text` or `code` safe for a table cell."""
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
