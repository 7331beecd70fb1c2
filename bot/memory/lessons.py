"""Makes lessons. The caller decides whose words may become one."""

import re
from datetime import UTC, datetime
from typing import Any

from bot.core.lesson import Lesson, LessonKind
from bot.core.markdown import printable
from bot.core.secrets import Secrets
from bot.core.text import one_line, short_digest
from bot.memory.ranking import signatures, terms

MOST_CHARACTERS = 400
MOST_FILES = 6
_PLEASANTRIES = terms(
    "lgtm looks good great nice work job thanks thank done fixed ok okay yes agreed approved approve ship merge "
    "merging please again now address see comment comments review above below inline few left perfect much"
)


def make_lesson(
    kind: LessonKind, identity: str, text: str, source: str, secrets: Secrets, *, cue: str = "", **fields: Any
) -> Lesson:
    """Make a lesson without secrets. It replaces an earlier one with the same kind and `identity`."""

    def clean(words: str) -> str:
        return printable(secrets.redact(words))  # Before any cut, which could leave half a secret.

    text, cue = one_line(clean(text), MOST_CHARACTERS), clean(cue)[: 2 * MOST_CHARACTERS]
    files = tuple(path for path in fields.pop("files", ()) if clean(path) == path)[:MOST_FILES]
    return Lesson(
        id=short_digest(f"{kind} {identity}")[:10],
        kind=kind,
        text=text,
        source=one_line(clean(source), 100),
        learned=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        files=files,
        cue=cue,
        signatures=" ".join(sorted(signatures(cue))),
        terms=" ".join(sorted(terms(f"{cue} {text}"))),
        **fields,
    )


def own_words(remark: str) -> str:
    """Return a reviewer's remark without what it quotes from others, or "" if it is only thanks."""
    # A quote goes on to the end of its paragraph, even on lines without `>`.
    unquoted = re.sub(r"(?ims)^[ \t]*>.*?(?:\n[ \t]*\n|\Z)|<blockquote\b.*?(?:</blockquote>|\Z)", "", remark).strip()
    return unquoted if len(terms(unquoted) - _PLEASANTRIES) >= 2 else ""
