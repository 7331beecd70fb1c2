"""Downloads images that were attached on GitHub. Their addresses come from untrusted text, so each one is checked."""

import html
import json
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from http.client import HTTPException, HTTPResponse
from urllib.parse import urljoin, urlsplit
from urllib.request import HTTPErrorProcessor, Request, build_opener

from bot.core.task import Image

MAX_IMAGES = 10
MAX_BYTES = 5_000_000
MAX_TOTAL_BYTES = 15_000_000
MAX_SECONDS = 60  # For all of them.
MAX_REDIRECTS = 3
SILENCE_SECONDS = 10
# Where github.com keeps attachments. Anyone can make a bucket with a similar name, so these are exact.
STORAGE = {
    "https://github.com": (
        "https://user-images.githubusercontent.com",
        "https://private-user-images.githubusercontent.com",
        "https://github-production-user-asset-6210df.s3.amazonaws.com",
    )
}
_NAME = r"(?!\.\.?(?:[/?]|$))[\w.-]+"
_QUERY = r"(?:\?[!-~]*)?"
# Today's form, the one from 2023, and Enterprise Server's without and with subdomain isolation.
_PATH = rf"/(?:user-attachments/assets|{_NAME}/{_NAME}/assets(?:/\d+)?|(?:storage/)?user/\d+/files)/{_NAME}"
_ANY_SERVER = re.compile(rf"https?://(?:[^/]+{_PATH}|(?:private-)?user-images\.githubusercontent\.com/.+){_QUERY}")
_KINDS = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
}


class _LeftOut(Exception):
    """The message ends the sentence "It went unseen: "."""


class _Denied(_LeftOut):
    """The server does not show it to this token."""


class _AnyStatus(HTTPErrorProcessor):
    """Follows no redirect, and raises for no status."""

    def http_response(self, request: Request, response: HTTPResponse) -> HTTPResponse:
        return response

    https_response = http_response


def looks_attached(address: str) -> bool:
    return _ANY_SERVER.fullmatch(address) is not None


class Attachments:
    """The downloads of one run, which share the limits."""

    def __init__(self, server_url: str, api_url: str, repository: str, token: str) -> None:
        self._server, self._api_url, self._repository = server_url.rstrip("/"), api_url.rstrip("/"), repository
        self._authorization = {"Authorization": f"token {token}"} if token else {}
        self._storage = STORAGE.get(self._server, ())
        self._deadline = time.monotonic() + MAX_SECONDS
        self._images_left, self._bytes_left = MAX_IMAGES, MAX_TOTAL_BYTES

    def download(self, images: Sequence[Image]) -> tuple[Image, ...]:
        """Return each image with its content, or with the reason that it has none. The first have priority."""
        return tuple(image if image.problem else self._image(image.address) for image in images)

    def is_attachment(self, url: str) -> bool:
        media = self._server.replace("://", "://media.")
        patterns = [re.escape(self._server) + _PATH, rf"{re.escape(media)}/user/\d+/files/{_NAME}"]
        patterns += [rf"{re.escape(host)}/[\w./%-]+" for host in self._storage]
        return any(re.fullmatch(each + _QUERY, url, re.ASCII | re.IGNORECASE) for each in patterns)

    def _image(self, address: str) -> Image:
        try:
            content = self._content((self._server if address.startswith("/") else "") + address.partition("#")[0])
        except _LeftOut as reason:
            return Image(address=address, problem=str(reason))
        for media_type, signature in _KINDS.items():
            if re.match(signature, content, re.DOTALL):
                self._bytes_left -= len(content)
                return Image(address=address, media_type=media_type, content=content)
        return Image(address=address, problem="it is not a PNG, JPEG, GIF or WebP image")

    def _content(self, url: str) -> bytes:
        if not self.is_attachment(url):
            raise _LeftOut("it is not an attachment on this GitHub server. Attach the file itself")
        if not self._images_left:
            raise _LeftOut(f"only {MAX_IMAGES} images are downloaded")
        self._images_left -= 1
        try:
            return self._follow(url)
        except _Denied:
            if signed := self._signed_address(url):
                return self._follow(signed)
            raise

    def _follow(self, url: str) -> bytes:
        for _ in range(MAX_REDIRECTS + 1):
            is_own = url.lower().startswith(f"{self._server.lower()}/")
            if not (is_own or self.is_attachment(url)):
                raise _LeftOut("it redirects to another host")
            with self._open(url, self._authorization if is_own and self.is_attachment(url) else {}) as reply:
                if reply.status == 200:
                    return self._read(reply)
                if reply.status not in (301, 302, 303, 307, 308):
                    kind = _Denied if reply.status in (401, 403, 404) else _LeftOut
                    raise kind(f"GitHub answered its download with status {reply.status}")
                url = urljoin(url, reply.headers.get("Location", "")).partition("#")[0]
        raise _LeftOut("it redirects too often")

    def _signed_address(self, url: str) -> str | None:
        """github.com gives a private repository's attachments to few tokens, but signs them in Markdown it renders."""
        if not (self._storage and self._authorization and url.startswith(f"{self._server}/")):
            return None
        fields = {"text": f"![]({url.partition('?')[0]})", "mode": "gfm", "context": self._repository}
        headers = self._authorization | {"Content-Type": "application/json"}
        with suppress(_LeftOut), self._open(f"{self._api_url}/markdown", headers, json.dumps(fields).encode()) as reply:
            found = re.search(r'<img [^>]*?\bsrc="([^"]+)"', self._read(reply).decode(errors="replace"))
            if found and urlsplit(found[1]).query:
                return html.unescape(found[1])
        return None

    @contextmanager
    def _open(self, url: str, headers: dict[str, str], body: bytes | None = None) -> Iterator[HTTPResponse]:
        try:
            request = Request(url, body, {"User-Agent": "miracle", **headers})
            with build_opener(_AnyStatus).open(request, timeout=min(SILENCE_SECONDS, self._seconds_left())) as reply:
                yield reply
        except (OSError, HTTPException, ValueError) as error:
            raise _LeftOut(f"its download failed ({type(error).__name__})") from None

    def _read(self, reply: HTTPResponse) -> bytes:
        content = bytearray()
        while (size := len(content) + (reply.length or 0)) <= min(MAX_BYTES, self._bytes_left):
            self._seconds_left()
            if not (chunk := reply.read1(1 << 16)):
                if reply.length:
                    raise _LeftOut("its download broke off")
                return bytes(content)
            content += chunk
        if size > MAX_BYTES:
            raise _LeftOut(f"it is larger than {MAX_BYTES / 1e6:g} MB")
        raise _LeftOut(f"the images together are larger than {MAX_TOTAL_BYTES / 1e6:g} MB")

    def _seconds_left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise _LeftOut(f"the downloads took over {MAX_SECONDS:g} s")
        return left
