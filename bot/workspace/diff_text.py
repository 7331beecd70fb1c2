"""Cuts a patch file into commits, and those into a section for each file.

`git apply` passes over whatever it does not know, and takes a diff in a commit's message for a change.
So it is given only the sections, and a change that is in none of them is refused here.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from bot.core.errors import SetupError
from bot.core.text import one_line

_MAIL = re.compile(rb"(?m)^(?=From \S+ \w{3} \w{3} +\d+ [\d:]+ \d{4}\r?$)")
_MAIL_HEADERS = re.compile(rb"(?:From .*\n)?(?:[\w-]+:.*\n(?:[ \t].*\n)*+)*+")
_COVER_LETTER = re.compile(rb"(?m)^Subject: \[[^\]\n]*\b0+/\d+\]")
_ENCODED_MAIL = re.compile(rb"(?im)^Content-Transfer-Encoding: *(quoted-printable|base64)")
_END_OF_DIFFSTAT = re.compile(rb"(?m)^ \d+ files? changed.*\n(?: [a-z].*\n)*+\r?\n(?=diff --git )")
_GIT_HEADER = re.compile(rb"(old|new|new file|deleted file) mode |(rename|copy) (from|to) |((dis)?similarity )?index ")
_HUNK = re.compile(rb"@@ -(\d{1,9})(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")
_BINARY_DATA = re.compile(rb"(literal|delta) \d+$|[A-Za-z]\S{5,}$")
_SURPLUS = re.compile(rb"\+|-(?!- ?$|--)")  # But not the line that starts a mail's signature or its next part.
_LEFT_OUT = re.compile(
    rb"Only in .*: |(Binary files|Files|Symbolic links) .* differ$|File .* while file |Common subdirectories: "
    rb"|diff --(cc|combined) |\* Unmerged path |Submodule \S+ (\w+\.\.|contains )|\*{15}|@@"
)
_FOLDERS_COMPARED = re.compile(rb"(?m)^diff -[a-zA-Z]*r.* ([^\s/.]+)/\S+ ([^\s/.]+)/\S+\r?$")
_DAMAGE = {b"\xc2\xa0": "no-break spaces", b"\x1b[": "colour codes", b"\r@@ ": "CR alone for line ends"}
# How many lines of the old and of the new file a hunk's line stands for. Editors empty a line that is one space.
_COUNTS = {b" ": (1, 1), b"": (1, 1), b"\r": (1, 1), b"-": (1, 0), b"+": (0, 1), b"\\": (0, 0)}


class BadPatch(SetupError):
    def __init__(self, cause: str, remedy: str = "Make it with `git diff --binary` on this commit.") -> None:
        super().__init__(f"The patch {cause}. {remedy}")


@dataclass
class FileDiff:
    """The change to one file."""

    names: bytes = b""  # What follows `diff --git`.
    headers: list[bytes] = field(default_factory=list)  # Modes, renames and object ids.
    old: bytes = b""  # What follows `---`.
    new: bytes = b""  # What follows `+++`.
    hunks: list[bytes] = field(default_factory=list)  # Their lines, with any CR.
    binary: list[bytes] = field(default_factory=list)
    saved_with_crlf: bool = False
    lacks_context: bool = False  # Made with `-U0`.

    def body(self, keeps_crlf: bool) -> list[bytes]:
        is_converted = self.saved_with_crlf and not keeps_crlf
        return [line.removesuffix(b"\r") for line in self.hunks] if is_converted else self.hunks


def commits_in(patch: bytes) -> list[list[FileDiff]]:
    """Return the sections of each commit, in order. A plain diff is one commit."""
    patch = re.sub(rb"(?m)^\xef\xbb\xbf", b"", patch)  # Files that were joined have a BOM each.
    commits, line = [], 1
    for text in _MAIL.split(patch):
        commits.append(_sections_of(text, line))
        line += text.count(b"\n")
    if patch.strip() and not any(commits):
        if b"\0" in patch:
            raise BadPatch("is not UTF-8 text", "Save it as UTF-8, or write it with `git diff --binary --output=FILE`.")
        raise BadPatch("holds no unified diff", "Make it with `git diff --binary --no-color`, or with `diff -u`.")
    return list(filter(None, commits))


def _sections_of(text: bytes, line: int) -> list[FileDiff]:
    headers = match[0] if (match := _MAIL_HEADERS.match(text)) else b""
    if not re.search(rb"(?m)^Subject: ", headers) or not re.search(rb"(?m)^Date: ", headers):
        return list(_DiffReader(text, line).sections())
    if _COVER_LETTER.search(headers):
        return []
    if encoded := _ENCODED_MAIL.search(headers):
        raise BadPatch(f"is a mail in {encoded[1].decode()}", "Apply it with `git am`, and verify with `--base`.")
    start = max((found.end() for found in _END_OF_DIFFSTAT.finditer(text)), default=0)
    sections = list(_DiffReader(text[start:], line + text.count(b"\n", 0, start)).sections(in_one_piece=True))
    if not sections:
        raise BadPatch(f"has a commit with no diff, on line {line}")
    return sections


class _DiffReader:
    def __init__(self, text: bytes, first_line: int) -> None:
        self._lines, self._at, self._first_line = text.removesuffix(b"\n").split(b"\n"), 0, first_line
        # `diff -r` tells what it leaves out in the user's language, but always names one of the two folders.
        folders = _FOLDERS_COMPARED.search(text)
        names = b"|".join(map(re.escape, folders.groups())) if folders else b"(?!)"
        self._remark = re.compile(rb"(?!diff |Index: )(.* )?(%b)(/| ?:)" % names)

    def sections(self, in_one_piece: bool = False) -> Iterator[FileDiff]:
        """In a mail the diff is `in_one_piece`. If there are two, either may belong to the message."""
        end, follows_hunk = None, False
        while self._at < len(self._lines):
            line = self._peek()
            if line.startswith(b"diff --git ") or self._is_at_names():
                if in_one_piece and end not in (None, self._at):
                    raise self._refusal("starts a second diff in one commit, so the first may be part of the message")
                yield self._section()
                end, follows_hunk = self._at, True
                continue
            if _LEFT_OUT.match(line) or self._remark.match(line):
                remedy = "Make it with `git diff --binary`, or with `diff -ruN` if all files are text."
                raise self._refusal("names a change that cannot be applied", remedy)
            if follows_hunk and _SURPLUS.match(line):
                raise self._refusal("is past the end of its hunk, going by the numbers after `@@`")
            if follows_hunk and line == b"-- ":  # The signature ends the mail.
                end = None
            follows_hunk &= line[:1] in (b" ", b"")
            self._at += 1

    def _section(self) -> FileDiff:
        section = FileDiff(saved_with_crlf=self._lines[self._at].endswith(b"\r"))
        if self._peek().startswith(b"diff --git "):
            section.names = self._take().removeprefix(b"diff --git ")
            while _GIT_HEADER.match(self._peek()):
                section.headers.append(self._take())
        if self._is_at_names():
            section.old, section.new = self._take()[4:], self._take()[4:]
            while counts := _HUNK.match(self._peek()):
                self._read_hunk(section, *(int(number or 1) for number in counts.groups()))
        elif self._peek().startswith(b"Binary files "):  # git can apply this if it has both objects.
            section.binary.append(self._take())
        elif self._peek() == b"GIT binary patch":
            section.binary.append(self._take())
            while self._peek().startswith((b"literal ", b"delta ")):
                while _BINARY_DATA.match(self._peek()):
                    section.binary.append(self._take())
                section.binary.append(self._take())
        needs_hunk = section.old or all(each.startswith(b"index ") for each in section.headers)
        if needs_hunk and not (section.hunks or section.binary):
            raise self._refusal("should start a hunk")
        return section

    def _read_hunk(self, section: FileDiff, start: int, old: int, new: int) -> None:
        first, is_past_the_top = self._at, start > min(old, 1)
        self._at += 1
        while old or new or self._peek().startswith(b"\\"):
            counts = _COUNTS.get(self._lines[self._at][:1]) if self._at < len(self._lines) else None
            if not counts or counts[0] > old or counts[1] > new:
                raise self._refusal("does not fit its hunk, going by the numbers after `@@`")
            old, new, self._at = old - counts[0], new - counts[1], self._at + 1
        lines = self._lines[first : self._at]
        section.hunks += lines
        section.lacks_context |= is_past_the_top and all(_COUNTS[line[:1]] != (1, 1) for line in lines[1:])

    def _is_at_names(self) -> bool:
        return self._peek().startswith(b"--- ") and self._peek(1).startswith(b"+++ ")

    def _peek(self, ahead: int = 0) -> bytes:
        return self._lines[self._at + ahead].rstrip(b"\r") if self._at + ahead < len(self._lines) else b""

    def _take(self) -> bytes:
        self._at += 1
        return self._peek(-1)

    def _refusal(self, cause: str, *remedy: str) -> BadPatch:
        shown = one_line(self._peek().decode(errors="replace"), 120)
        quoted = f" (`{shown}`)" if shown else ""
        near = self._lines[max(self._at - 1, 0) : self._at + 1]
        cause += "".join(f", and has {what}" for mark, what in _DAMAGE.items() if any(mark in each for each in near))
        return BadPatch(f"cannot be used: line {self._first_line + self._at}{quoted} {cause}", *remedy)
