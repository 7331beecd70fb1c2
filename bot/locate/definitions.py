"""Where code defines its names, in any common language."""

import re

# Anchored on the line break, since a search for a fixed first character is several times faster than one for `^`.
_PYTHON = re.compile(rb"\n(?:[ \t]*+(?:async )?(?:def|class) +(\w+)|(\w++) *+(?::[^=\n]+)?= )")
_BY_KEYWORD = (
    rb"(?:[a-z]+(?:\(\w+\))? ){0,4}(?:function\*?|func|fn|fun|def|sub|class|struct|enum|trait|interface|module|type)"
    rb" +(?:\([^)\n]*\) *|self\.)?(\w+)"
)
_BY_ASSIGNMENT = (
    rb"(?:(?:export|const|let|var) ){0,2}(?:\w++\.)*+(\w++) *[=:] *(?:async )?(?:function\b|(?:\([^()\n]*\)|\w+) *=>)"
)
_BY_SIGNATURE = (
    rb"(?!(?:if|for|while|switch|catch|return|else|new|do|try|match)\b)"
    rb"(?:[\w<>\[\],.?*&:]++ ){0,6}[*&]*(?:\w+::)?(\w++) ?\([^()\n;'\"]*\)[^\n;=(){]{0,80}\n?[ \t]*\{"
)
_OTHER = re.compile(rb"\n[ \t]*+(?:%b|%b|%b)" % (_BY_KEYWORD, _BY_ASSIGNMENT, _BY_SIGNATURE))


def definitions(path: str, content: bytes) -> list[tuple[str, int]]:
    """Each name, with the offset of the line that defines it."""
    pattern = _PYTHON if path.endswith((".py", ".pyx", ".pyi")) else _OTHER
    return [(match[match.lastindex or 0].decode(), match.start()) for match in pattern.finditer(b"\n" + content)]
