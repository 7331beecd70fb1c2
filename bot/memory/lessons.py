"""Makes lessons and what they are looked up by. The caller decides whose words may become one."""

import re
from collections.abc import Container, Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

from bot.core.lesson import Lesson, LessonKind
from bot.core.markdown import printable
from bot.core.secrets import Secrets
from bot.core.text import one_line, short_digest
from bot.locate.query import terms_in

MOST_CHARACTERS = 400
MOST_FILES = 6
_PLEASANTRIES = terms_in(
    "lgtm looks good great nice work job thanks thank done fixed ok okay yes agreed approved approve ship merge "
    "merging please again now address see comment comments review above below inline few left perfect much"
)

CHARACTERS_PER_TOKEN = 4
_OVERHEAD = 20  # Characters around each lesson in a prompt.
MOST_LINES = 400
# Nearly every failure and every fix has these, so sharing them says nothing.
_COMMON = frozenset(
    terms_in(
        "AssertionError Exception Traceback test tests fail failed failure expected actual got received "
        "most recent call last file line py js self none true false fix bug issue change changed"
    )
)
_ERROR = re.compile(r"\b\w{0,60}(?:Error|Exception)\b:|\b(?:error(?:\[\w+\])?|panic|fatal):|^E {2,}", re.IGNORECASE)
_BOILERPLATE = re.compile(r"\b(AssertionError|FAILED|tests?(?=[._:])|[Ee]rror(?=:))|(?<=[_.:])[Tt]est(?=[_A-Z])")
_VARYING = re.compile(r"0x[0-9a-f]+|\b[0-9a-f-]{12,}\b|(?<![\w.])/[\w./-]+|[-+]?\d+(?:\.\d+)*")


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
    return unquoted if len(terms(unquoted).difference(_PLEASANTRIES)) >= 2 else ""


def has_faded(lesson: Lesson, paths: Container[str]) -> bool:
    """Whether a lesson is out of date: its pull request was closed, or all its files are gone."""
    if lesson.state in ("closed", "forgotten"):
        return True
    awaits_them = lesson.state == "open" and lesson.files_are_new
    return bool(lesson.files) and not awaits_them and not any(path in paths for path in lesson.files)


def fit_in_budget(tokens: int, lessons: Iterable[Lesson]) -> list[Lesson]:
    """Return as many lessons as fit in `tokens`, in order, and no text twice."""
    room, chosen = tokens * CHARACTERS_PER_TOKEN, dict[str, Lesson]()
    for lesson in lessons:
        size = len(lesson.text) + len(lesson.source) + _OVERHEAD
        if size <= room and lesson.text not in chosen:
            chosen[lesson.text] = lesson
            room -= size
    return list(chosen.values())


def terms(text: str) -> set[str]:
    return set(terms_in(text)) - _COMMON


def names_an_error(line: str) -> bool:
    return bool(_ERROR.search(line))


def failure_cue(test: str, message: str) -> str:
    """Return what a failure is looked up by: the line that names the error, and the test that it came from."""
    lines = [line for line in _lines(message) if line]
    named = next(filter(names_an_error, lines), lines[0] if lines else "")
    return "\n".join(filter(None, [one_line(named, 240), test and f"FAILED {one_line(test)}"]))


def signatures(text: str) -> set[str]:
    """Return a digest of each distinctive line, ignoring its numbers, addresses and folders."""
    found = set()
    for line in _lines(text):
        error = _ERROR.search(line)
        normalised = " ".join(_VARYING.sub("#", line[error.start() if error else 0 :].removeprefix("E ")).split())
        if len(terms(normalised)) >= 2:
            found.add(short_digest(normalised.casefold()))
    return found


def plain_words(text: str) -> str:
    """Strip test boilerplate and split identifiers. Else any two failures look alike to an embedding model."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|::|_|(?<=\s)[.:]", " ", _BOILERPLATE.sub(" ", text))
    return " ".join(spaced.split()) or text


def _lines(text: str) -> Iterator[str]:
    return (line[:400].strip() for line in text.splitlines()[:MOST_LINES])
