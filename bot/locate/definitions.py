"""Where code defines its names, in any common language."""

import re

# Anchored on the line break, since a search for a fixed first character is several times faster than one for `^`.
_PYTHON = re.compile(rb"\n(?:[ \t]*(?:async )?(?:def|class) +(\w+)|(\w+) *(?::[^=\n]+)?= )")
_OTHER = re.compile(
    rb"\n[ \t]*(?:"
    rb"(?:[a-z]+(?:\(\w+\))? ){0,4}(?:function\*?|func|fn|fun|def|sub|class|struct|enum|trait|interface|module|type)"
    rb" +(?:\([^)\n]*\) *|self\.)?(\w+)"
    rb"|(?:(?:export|const|let|var) ){0,2}[\w.]{0,60}?(\w{1,80}+) *[=:] *(?:async )?(?:function\b|(?:\([^()\n]*\)|\w+) *=>)"
    rb"|(?!(?:if|for|while|switch|catch|return|else|new|do|try|match)\b)"
    rb"(?:[\w<>\[\],.?*&:]++ ){0,6}[*&]*(?:\w+::)?(\w++) ?\([^()\n;'\"]*\)[^\n;=(){]{0,80}\n?[ \t]*\{"
    rb")"
)


def definitions(path: str, content: bytes) -> list[tuple[str, int]]:
    """Each name, with the offset of the line that defines it."""
    pattern = _PYTHON if path.endswith((".py", ".pyx", ".pyi")) else _OTHER
    return [(match[match.lastindex or 0].decode(), match.start()) for match in pattern.finditer(b"\n" + content)]
