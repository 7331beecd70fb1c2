"""Characters that show nothing. Prose loses them. In code they may be the very bug, so there they are named."""

import html
import re
import unicodedata
from collections.abc import Callable
from itertools import groupby

NAMED = "⟨U+"
_MAX_NAMED = 4  # In a row. A longer run could spell a message, so it is only counted.
_UNPRINTED = ("Cc", "Cf", "Co", "Cs")  # Unicode's categories for controls, formats, private use and surrogates.
_TAGS = re.compile("[\U000e0000-\U000e0fff]")  # Each stands for a letter or a byte, so they are never named.
_BLANK_LETTERS = re.compile(f"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u3164\ufe00-\ufe0f\uffa0]|{_TAGS.pattern}")
_EMOJI = "[\u00a9\u00ae\u203c-\u2bff\u3030\u303d\u3297\u3299\U0001f000-\U0001faff]"
_JOINING = "[\u0620-\u06d3\u0900-\u0dff]"  # Arabic and Indic letters.
# These change the look of their neighbours, so a reader does see them.
_SHAPING = re.compile(
    f"((?<={_EMOJI})(?:[\ufe0e\ufe0f]?\u200d(?={_EMOJI})|[\ufe0e\ufe0f])"
    f"|(?<=[0-9#*])\ufe0f(?=\u20e3)|(?<={_JOINING})[\u200c\u200d](?={_JOINING}))"
)
_NOT_PLAIN = re.compile(r"[^\t\n -~]+")
_ENTITY = re.compile(r"&#?\w{1,32};")


def as_prose(text: str) -> str:
    shown = _ENTITY.sub(lambda found: "" if all(map(_is_invisible, html.unescape(found[0]))) else found[0], text)
    return _replacing_invisible(shown, lambda run: "")


def as_code(text: str) -> str:
    return _replacing_invisible(text, _named)


def as_title(title: str) -> str:
    """A title is not Markdown, though backticks do mark code in it."""
    pieces = enumerate(re.split("(`[^`]+`)", title))
    return "".join(as_code(each) if at % 2 else _replacing_invisible(each, lambda run: "") for at, each in pieces)


def _replacing_invisible(text: str, replace: Callable[[str], str]) -> str:
    def clean(found: re.Match[str]) -> str:
        runs = ((invisible, "".join(run)) for invisible, run in groupby(found[0], _is_invisible))
        return "".join(replace(run) if invisible else run for invisible, run in runs)

    return "".join(each if at % 2 else _NOT_PLAIN.sub(clean, each) for at, each in enumerate(_SHAPING.split(text)))


def _is_invisible(letter: str) -> bool:
    return letter not in "\t\n" and (unicodedata.category(letter) in _UNPRINTED or bool(_BLANK_LETTERS.match(letter)))


def _named(run: str) -> str:
    if len(run) > _MAX_NAMED or _TAGS.search(run):
        return f"⟨{len(run)} invisible⟩"
    return "".join(f"{NAMED}{ord(letter):04X}⟩" for letter in run)
