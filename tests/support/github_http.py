"""The stand-in's HTTP side: tokens, faults, and git's own server."""

import base64
import json
import os
import subprocess
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlsplit

from tests.support import github_rest
from tests.support.github_pulls import stored
from tests.support.github_shapes import REPOSITORY
from tests.support.serving import send

WRITE_TOKEN = "ghs_madeUpTokenThatCanPush0000000000000"
COMMENT_TOKEN = "ghs_madeUpTokenThatCanComment0000000000"
READ_TOKEN = "ghs_madeUpTokenThatCanRead0000000000000"
_RIGHTS = {WRITE_TOKEN: {"read", "comment", "push"}, COMMENT_TOKEN: {"read", "comment"}, READ_TOKEN: {"read"}}


ATTACHMENTS = "/user-attachments/assets/"  # Every address below it is an image, for those who have a token.


def picture(address):
    return b"\x89PNG\r\n\x1a\n" + address.rpartition("/")[2].encode()


@dataclass(frozen=True)
class Fault:
    """Status 0 drops the connection. With `lands`, the call takes effect and only its reply is lost."""

    status: int
    message: str = "Server Error"
    headers: dict = field(default_factory=dict)
    lands: bool = False
    html: bool = False


class _Quiet(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


class Storage(_Quiet):
    """The other host, from which logs and artifacts are downloaded."""

    def do_GET(self):
        self.server.github.storage_tokens.append(self.headers.get("Authorization"))
        _, kind, number = self.path.split("/")
        send(self, 200, {}, stored(self.server.github, kind, int(number)))


class Handler(_Quiet):
    def _answer(self):
        github, url = self.server.github, urlsplit(self.path)
        if url.path.startswith(ATTACHMENTS):
            send(self, *((200, {}, picture(url.path)) if self._rights() else (404, {}, b"Not Found")))
            return
        query, body = dict(parse_qsl(url.query)), self._body()
        is_git = url.path.startswith(f"/{REPOSITORY}.git/")
        service = query.get("service") or url.path.rpartition("/")[2]
        call = f"{self.command} {service if is_git else url.path}"
        with github.lock:
            github.calls.append(call)
            fault = github.fault(len(github.calls) - 1, call)
            if fault is None or fault.lands:
                reply = self._git(github, url, service, body) if is_git else self._api(github, url.path, query, body)
        if fault is None:
            send(self, *reply)
        elif fault.html:
            send(self, fault.status, {"Content-Type": "text/html"}, b"<html>Unicorn!</html>")
        elif fault.status:
            send(self, *_as_json(fault.status, {"message": fault.message}, fault.headers))

    do_GET = do_POST = do_PATCH = _answer  # noqa: N815

    def _rights(self):
        scheme, _, credentials = self.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "basic":
            credentials = base64.b64decode(credentials).decode().partition(":")[2]
        return _RIGHTS.get(credentials, set())

    def _api(self, github, path, query, body):
        request = json.loads(body) if body else None
        return _as_json(*github_rest.answer(github, self._rights(), self.command, path, query, request))

    def _git(self, github, url, service, body):
        if not self._rights():
            return 401, {"WWW-Authenticate": 'Basic realm="GitHub"'}, b""
        if service == "git-receive-pack" and "push" not in self._rights():
            return 403, {"Content-Type": "text/plain"}, b"Write access to repository not granted.\n"
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(github.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REMOTE_USER": github.login,
            "REQUEST_METHOD": self.command,
            "PATH_INFO": url.path,
            "QUERY_STRING": url.query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        output = subprocess.run(["git", "http-backend"], input=body, env=variables, capture_output=True).stdout
        if service == "git-receive-pack" and body:
            github.follow_pushes()
        head, _, content = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return int(headers.pop("Status", "200")[:3]), headers, content

    def _body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)


def _as_json(status, reply, headers):
    return status, {"Content-Type": "application/json; charset=utf-8", **headers}, json.dumps(reply).encode()
