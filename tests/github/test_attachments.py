import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from bot.core.task import Image
from bot.github.client import attachments
from bot.github.client.attachments import MAX_BYTES, MAX_IMAGES, Attachments
from tests.support.github_http import ATTACHMENTS, picture
from tests.support.serving import send

TOKEN = "ghs_madeUp0000000000"
SHOT = f"{ATTACHMENTS}shot"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.bodies.append(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        self.server.seen.append((self.path, TOKEN in str(self.headers)))
        reply = self.server.replies.get(self.path, (200, {}, picture(self.path)))
        reply(self) if callable(reply) else send(self, *reply)

    do_POST = do_GET  # noqa: N815

    def log_message(self, *arguments):
        pass


def host():
    """It gives an image for every path but those in `replies`. `seen` has each path, and whether the token came."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.replies, server.seen, server.bodies = {}, [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.002,), daemon=True).start()
        yield server
        server.shutdown()


own, other = pytest.fixture(host, name="own"), pytest.fixture(host, name="other")


def download(server, *addresses):
    downloads = Attachments(server.url, f"{server.url}/api/v3", "acme/calc", TOKEN)
    return downloads.download([Image(address=server.url + each if each[0] == "/" else each) for each in addresses])


def redirect(url):
    return 302, {"Location": url}, b""


def raw(content):
    return lambda handler: handler.connection.sendall(b"HTTP/1.0 200 OK\r\n" + content)


@pytest.mark.parametrize("path", [SHOT, "/acme/calc/assets/12/ab-cd", "/storage/user/5/files/ab-cd"])
def test_an_attachment_is_downloaded_with_the_token(own, path):
    [image] = download(own, path)

    assert (image.content, image.media_type, image.problem) == (picture(path), "image/png", "")
    assert own.seen == [(path, True)]


def test_an_image_on_another_host_and_a_redirect_to_one_are_left_out_and_that_host_hears_nothing(own, other):
    own.replies[SHOT] = redirect(other.url + SHOT)

    elsewhere, disguised, redirected = download(own, other.url + SHOT, f"{own.url}@{other.url[7:]}{SHOT}", SHOT)

    assert "not an attachment" in elsewhere.problem
    assert "not an attachment" in disguised.problem
    assert "redirects to another host" in redirected.problem
    assert other.seen == []


@pytest.mark.parametrize(
    ("url", "is_attachment"),
    [
        ("https://github.com/user-attachments/assets/a-b", True),
        ("https://user-images.githubusercontent.com/1/2-a.png", True),
        ("https://private-user-images.githubusercontent.com/1/2-a.png?jwt=a.b", True),
        ("https://github-production-user-asset-6210df.s3.amazonaws.com/1/2-a.png?X-Amz-Date=1", True),
        ("https://github-production-user-asset-000000.s3.amazonaws.com/1/2-a.png", False),
        ("http://github.com/user-attachments/assets/a-b", False),
        ("https://github.com.example.invalid/user-attachments/assets/a-b", False),
        ("https://github.com/user-attachments/assets/../../acme/private/raw/main/a.png", False),
        ("https://github.com/user-attachments/assets/..", False),
        ("https://github.com/acme/private/raw/main/assets/a.png", False),
        ("https://raw.githubusercontent.com/acme/calc/main/a.png", False),
    ],
)
def test_only_githubs_own_addresses_are_attachments(url, is_attachment):
    assert Attachments("https://github.com", "", "", "").is_attachment(url) == is_attachment


def test_the_servers_own_storage_is_followed_without_the_token(own, other, monkeypatch):
    monkeypatch.setitem(attachments.STORAGE, own.url, (other.url,))
    own.replies[SHOT] = redirect("/blobs/1")
    own.replies["/blobs/1"] = redirect(f"{other.url}/1/a.png?signature=1")

    [image] = download(own, SHOT)

    assert image.content == picture("a.png?signature=1")
    assert own.seen + other.seen == [(SHOT, True), ("/blobs/1", False), ("/1/a.png?signature=1", False)]


def test_a_private_attachment_is_fetched_at_the_address_that_github_signs(own, other, monkeypatch):
    monkeypatch.setitem(attachments.STORAGE, own.url, (other.url,))
    own.replies[SHOT] = 404, {}, b""
    own.replies["/api/v3/markdown"] = 200, {}, f'<p><img src="{other.url}/1/a.png?jwt=1&amp;b" alt=""></p>'.encode()

    [image] = download(own, SHOT)

    assert (image.problem, image.name) == ("", own.url + SHOT)
    assert other.seen == [("/1/a.png?jwt=1&b", False)]
    assert json.loads(own.bodies[1]) == {"text": f"![]({own.url}{SHOT})", "mode": "gfm", "context": "acme/calc"}


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        ((200, {}, picture("a") + bytes(MAX_BYTES)), "larger than 5 MB"),
        (raw(b"\r\n" + picture("a") + bytes(MAX_BYTES)), "larger than 5 MB"),
        (raw(b"Content-Length: 99\r\n\r\n" + picture("a")), "broke off"),
        ((200, {"Content-Type": "image/png"}, b"<html>Sign in</html>"), "not a PNG"),
        ((200, {"Content-Type": "image/svg+xml"}, b"<svg/>"), "not a PNG"),
        ((404, {}, b""), "status 404"),
        (redirect(SHOT), "too often"),
        (lambda handler: None, "download failed"),
    ],
    ids=["large", "large with no length", "cut", "page", "svg", "gone", "loop", "dropped"],
)
def test_a_bad_download_is_left_out_with_its_reason_and_the_next_goes_on(own, reply, problem):
    own.replies[SHOT] = reply

    bad, good = download(own, SHOT, f"{SHOT}2")

    assert (problem in bad.problem, bad.content) == (True, b"")
    assert good.content == picture("shot2")


def test_downloads_are_limited_in_number_total_size_and_time(own, monkeypatch):
    paths = [f"{SHOT}{number}" for number in range(MAX_IMAGES + 1)]

    assert [image.problem for image in download(own, *paths)] == [""] * MAX_IMAGES + ["only 10 images are downloaded"]
    monkeypatch.setattr(attachments, "MAX_TOTAL_BYTES", len(picture(paths[0])) + 1)
    assert ["together" in image.problem for image in download(own, *paths[:2])] == [False, True]
    monkeypatch.setattr(attachments, "MAX_SECONDS", 0)
    assert "took over" in download(own, SHOT)[0].problem
