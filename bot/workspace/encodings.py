"""The encoding that a file or its repository declares. Nothing here guesses one from the bytes."""

import codecs
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

from bot.core import globs

_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",  # It starts like the mark of UTF-16.
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_HEAD = 2048
# A pattern for the paths, and one for the declaration at the start of such a file.
_DECLARATIONS = {
    "": rb"""<\?xml\s[^>]*\bencoding\s*=\s*["']([\w.:-]+)"""
    rb"|(?:#.*\n|[ \t\r]*\n|<\?.*\n)?[ \t\f]*(?:#[ \t]*(?:en)?|(?:#|//|/\*|;|%|--|<!--|\.\.).*?(?:-\*-|vim?:).*?)"
    rb"coding[:=][ \t]*([\w.-]+)",
    # These languages find the word anywhere in a comment.
    r"^$|\.(py[iwx]?|rb|rake|gemspec)$": rb"(?:#.*\n|[ \t\r]*\n)?[ \t\f]*#.*?coding[:=][ \t]*([\w.-]+)",
    r"\.([sx]?html?|jsp|asp|php)$": rb"""(?is).*?<meta\s[^>]*\bcharset\s*=\s*["']?([\w.:-]+)""",
    r"\.jspx?$": rb"""(?s).*?\bpageEncoding\s*=\s*["']([\w.:-]+)""",
    r"\.(s?css|less)$": rb"""@charset ["']([\w.:-]+)""",
    r"\.pot?$": rb'(?s).*?"Content-Type: text/plain; charset=([\w.:-]+)',
}
_ALWAYS_UNICODE = re.compile(r"\.(ya?ml|toml|json)$", re.IGNORECASE)  # Their parsers heed no comment.
_ALIASES = {"windows-31j": "cp932", "x-sjis": "shift_jis", "windows-874": "cp874", "utf-8-bom": "utf-8"}
_NO_CHARSETS = ("idna", "punycode", "unicode-escape", "raw-unicode-escape", "utf-7", "undefined", "charmap")


@dataclass(frozen=True)
class Encoding:
    name: str = "utf-8"
    mark: bytes = b""  # The byte order mark that starts the file.

    @property
    def is_wide(self) -> bool:
        return self.name.startswith(("utf-16", "utf-32"))

    def decode(self, content: bytes) -> str | None:
        """None unless the same bytes would be written back."""
        with suppress(UnicodeError):
            text = content.removeprefix(self.mark).decode(self.name)
            if not content or self.encode(text) == content:
                return text
        return None

    def encode(self, text: str) -> bytes:
        return self.mark + text.encode(self.name)


@dataclass(frozen=True)
class Declarations:
    """What a repository says of one file."""

    converted: str = ""  # git's `working-tree-encoding`. git converts the file, so nothing in it counts.
    usual: str = ""  # The `charset` of .editorconfig, or git's `encoding`.

    def encoding_of(self, path: str, content: bytes) -> Encoding | None:
        """A file's own word counts for more than a rule for many files. Empty content stands for a new file."""
        if mark := next((mark for mark in _MARKS if content.startswith(mark)), None):
            return Encoding(_MARKS[mark], mark)
        if self.converted:
            return _named(self.converted, is_new=not content)
        usual = _named(self.usual, is_new=not content)
        if usual and usual.is_wide and content and b"\0" not in content:
            usual = None  # The file does not follow the rule.
        return declared_in(path, content) or usual


def declared_in(path: str, content: bytes) -> Encoding | None:
    """The encoding that a file's first lines name. They were read as ASCII, so it cannot be a wide one."""
    for paths, pattern in () if _ALWAYS_UNICODE.search(path) else _DECLARATIONS.items():
        if re.search(paths, path, re.IGNORECASE) and (found := re.match(pattern, content[:_HEAD])):
            encoding = _named(found[found.lastindex or 0].decode())
            return encoding if encoding and not encoding.is_wide else None
    return None


def is_plain(content: bytes) -> bool:
    """Whether this is text in UTF-8."""
    return b"\0" not in content and (content.isascii() or Encoding().decode(content) is not None)


def as_utf8(path: str, content: bytes, declarations: Declarations | None = None) -> bytes:
    """Convert a file from its declared encoding, for reading only. Any other file is returned as it is."""
    encoding = None if is_plain(content) else (declarations or Declarations()).encoding_of(path, content)
    text = encoding.decode(content) if encoding else None
    return content if text is None else text.encode()


def encoded_like(original: bytes, text: str) -> bytes:
    """The reverse of `as_utf8`, for a variant of a file that declares its own encoding."""
    encoding = None if is_plain(original) else Declarations().encoding_of("", original)
    return encoding.mark + text.encode(encoding.name, "replace") if encoding else text.encode()


def declarations_for(path: str, read: Callable[[str], bytes | None], attribute: Callable[[str], str]) -> Declarations:
    """`read` gives a file of the repository. `attribute` asks git about `path`, which is done only if it may know."""
    folders = PurePosixPath(path).parents
    has_attributes = any(b"encoding" in (read(str(folder / ".gitattributes")) or b"") for folder in folders)
    charset = None
    for folder in folders:
        text = (read(str(folder / ".editorconfig")) or b"").decode("utf-8-sig", "replace")
        charset = _charset(text, str(PurePosixPath(path).relative_to(folder)))
        if charset or re.search(r"(?im)^\s*root\s*=\s*true", text):
            break
    if has_attributes:
        return Declarations(attribute("working-tree-encoding"), attribute("encoding") or charset or "")
    return Declarations(usual=charset or "")


def _charset(editorconfig: str, path: str) -> str | None:
    """The last section that matches decides."""
    charset, applies = None, False
    for line in map(str.strip, editorconfig.splitlines() if "charset" in editorconfig.lower() else ()):
        if section := re.fullmatch(r"\[(.{1,200})\]", line):
            glob = section[1].removeprefix("/") if "/" in section[1] else f"**/{section[1]}"
            applies = glob.count("{") < 5 and globs.matches(path, globs.report_patterns(glob)[::2])
        elif applies and (setting := re.match(r"(?i)charset\s*=\s*([\w-]+)", line)):
            charset = setting[1]
    return charset


def _named(label: str, *, is_new: bool = False) -> Encoding | None:
    """None for a name that is unknown, or that is no character set."""
    label = re.sub(r"-(unix|dos|mac)$", "", label.lower())
    try:
        name = codecs.lookup(_ALIASES.get(label, label.removesuffix("-bom"))).name
        if name in _NO_CHARSETS or not "a".encode(name):
            return None
    except (LookupError, ValueError):
        return None
    has_mark = name in ("utf-16", "utf-32", "utf-8-sig") or label.endswith("-bom")
    name = {"utf-16": "utf-16-le", "utf-32": "utf-32-le", "utf-8-sig": "utf-8"}.get(name, name)
    return Encoding(name, "\ufeff".encode(name) if has_mark and is_new and name.startswith("utf") else b"")
