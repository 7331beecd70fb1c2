"""Finds secrets in the environment, and masks them in all that Miracle prints, sends or stores."""

import base64
import re
from collections.abc import Iterable, Mapping
from typing import Any, Self
from urllib.parse import quote, unquote

MASK = "***"
SHORTEST_SECRET = 8  # Shorter values are placeholders, such as Ollama's key, and would match ordinary words.
# Test databases get passwords such as `postgres`. Masking such a word would garble the code and the patch.
WORD = re.compile(r"[a-z_]{1,11}")
_ALWAYS_MASKED = ("TOKEN", "API_KEY")
_SECRET_NAME = re.compile(
    r"(^|_)(TOKEN|SECRET|(PG)?PASSWORD|PASSWD|APIKEY|(API|PRIVATE|ACCESS|SECRET)_KEY)$", re.IGNORECASE
)
_URL_PASSWORD = re.compile(r"://[^:/@]*:(.+)@|\bpassword=([^&\s]+)")


class Secrets:
    def __init__(self, values: Iterable[str] = ()) -> None:
        stripped = {value.strip() for value in values}
        forms = {form for value in stripped if len(value) >= SHORTEST_SECRET for form in _forms(value)}
        self._forms = sorted(forms, key=len, reverse=True)

    @classmethod
    def from_environment(cls, environ: Mapping[str, str], *more: str) -> Self:
        named = {name: value for name, value in environ.items() if _SECRET_NAME.search(name)}
        url = environ.get("MIRACLE_MEMORY_URL", "").strip()
        if found := _URL_PASSWORD.search(url):
            typed = found[1] or found[2]
            named |= {"url": url, "as typed": typed, "decoded": unquote(typed)}
        words = {name for name, value in named.items() if not name.endswith(_ALWAYS_MASKED) and WORD.fullmatch(value)}
        return cls([*(value for name, value in named.items() if name not in words), *more])

    def __bool__(self) -> bool:
        return bool(self._forms)

    def redact(self, text: str) -> str:
        for form in self._forms:
            text = text.replace(form, MASK)
        return text

    def redact_json(self, value: Any) -> Any:
        """Redact every string in a JSON value. Redacting its serialised form would miss escaped characters."""
        if isinstance(value, str):
            return self.redact(value)
        if isinstance(value, dict):
            return {self.redact(key): self.redact_json(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.redact_json(item) for item in value]
        return value

    def overwrite(self, content: bytes) -> bytes:
        """Mask each secret with as many bytes as it has, so that offsets in a binary file hold."""
        for form in (form.encode(errors="surrogateescape") for form in self._forms):
            content = content.replace(form, b"*" * len(form))
        return content

    def occur_in(self, content: bytes) -> bool:
        return any(form.encode(errors="surrogateescape") in content for form in self._forms)


def _forms(value: str) -> set[str]:
    raw = value.encode(errors="surrogateescape")
    # The second is how actions/checkout saves a token.
    encoded = (base64.b64encode(plain).decode().rstrip("=") for plain in (raw, b"x-access-token:" + raw))
    return {value, quote(raw, safe=""), *encoded}
