"""A file of the working copy as the model sees it, and the bytes that its new text becomes."""

from dataclasses import dataclass
from typing import Self

from bot.agent.calls import Refusal
from bot.workspace import WorkingCopy
from bot.workspace.encodings import Declarations, Encoding, declared_in

UNDECLARED = "is not UTF-8, and declares no encoding that fits it"


@dataclass(frozen=True)
class TextFile:
    path: str
    content: bytes
    text: str
    encoding: Encoding | None  # Without one, each byte is shown as one character, and so survives an edit.
    declarations: Declarations

    @classmethod
    def of(cls, working_copy: WorkingCopy, path: str, content: bytes) -> Self:
        path = working_copy.relative(path)
        declarations = working_copy.declarations(path)
        for encoding in filter(None, (declarations.encoding_of(path, content), Encoding())):
            if (text := encoding.decode(content)) is not None:
                return cls(path, content, text, encoding, declarations)
        return cls(path, content, content.decode("latin-1"), None, declarations)

    @property
    def is_binary(self) -> bool:
        return "\0" in self.text

    def encode(self, text: str) -> bytes:
        """Raises `Refusal` if the file cannot hold the text."""
        if not self.encoding:
            if new := sorted(character for character in set(text) - set(self.text) if not character.isascii()):
                raise Refusal(f"{self.path} {UNDECLARED}, so it cannot hold {new[0]!r}. Use an escape.")
            return text.encode("latin-1")
        encoding = self._encoding_for(text, self.encoding)
        try:
            return encoding.encode(text.removeprefix("\ufeff") if encoding.mark else text)
        except UnicodeEncodeError as error:
            character = text[error.start]
            advice = f"Use an escape for U+{ord(character):04X}, or another character."
            raise Refusal(f"{self.path} is in {encoding.name}, which cannot hold {character!r}. {advice}") from None

    def _encoding_for(self, text: str, current: Encoding) -> Encoding:
        """Text that changes the file's own declaration is written as it now says."""
        declared = declared_in(self.path, text.encode(errors="replace"))
        is_settled = current.mark or current.is_wide or self.declarations.converted
        if is_settled or declared == declared_in(self.path, self.content):
            return current
        return self.declarations.encoding_of(self.path, text.encode(errors="replace")) or Encoding()
