"""Requests to GitHub that outlast its faults: bounded retries, rate limits, paging and lost replies."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http.client import HTTPException
from time import sleep
from typing import Any
from urllib.request import Request, urlopen

from github import Auth, Github, GithubException

from bot.core.errors import MiracleError
from bot.github.records import optional, text

log = logging.getLogger(__name__)

PAUSES = (0.5, 2, 6)  # Seconds before each retry.
PATIENCE_SECONDS = 180  # For all the waiting of one run.
PAGE_SIZE = 100
_REMEDIES = {
    401: "Check the `github-token` input: the token is wrong or has expired.",
    403: "Check the job's `permissions:` against the workflow in Miracle's documentation.",
    404: "Check that it exists, and that the job's `permissions:` let the token see it.",
}


class GitHubError(MiracleError):
    def __init__(self, request: str, status: int | None, detail: str, wait: float | None = None) -> None:
        self.status, self.detail = status, detail
        self.wait = wait  # Set when a rate limit was hit.
        if wait is not None:
            message = f"GitHub's rate limit stopped `{request}`. Try again in {max(1, round(wait / 60))} min."
        elif self.may_pass:
            message = f"GitHub failed on `{request}` ({status or 'no reply'}: {detail}). Try again later."
        else:
            message = f"GitHub refused `{request}` ({status}: {detail}). {_REMEDIES.get(status or 0, '')}"
        super().__init__(message.strip())

    @property
    def may_pass(self) -> bool:
        return self.wait is not None or self.status is None or self.status >= 500


class Transport:
    """Paths are always built here, so no address in a payload or a reply is ever sent the token."""

    def __init__(self, api_url: str, token: str) -> None:
        self._api_url, self._token = api_url, token
        self._lock = threading.Lock()  # PyGithub keeps a request's state on its one connection.
        self._patience: float = PATIENCE_SECONDS
        self._retries = True
        self._connect(timeout=15)

    def hurry(self) -> None:
        """The runner is about to kill the job: one short try for each request from now on."""
        self._patience = 0
        self._connect(timeout=2)

    @contextmanager
    def nicety(self, purpose: str) -> Iterator[None]:
        """Requests that the run can do without: one try each, and a failure only ends the block."""
        retries, self._retries = self._retries, False
        try:
            yield
        except MiracleError as error:
            log.info("Could not %s: %s", purpose, error)
        finally:
            self._retries = retries

    def send(self, verb: str, path: str, body: Any = None, *, landed: Callable[[], Any] | None = None) -> Any:
        """`landed` finds what a write made although its reply was lost, so that it is not made twice."""
        return self._retrying(verb, path, {}, body, landed)[1]

    def pages(self, path: str, parameters: Mapping[str, str] = {}, *, limit: int = 100) -> Iterator[Any]:
        for page in range(1, limit + 1):
            headers, items = self._retrying("GET", path, {**parameters, "per_page": PAGE_SIZE, "page": page})
            if not isinstance(items, list):
                raise GitHubError(f"GET {path}", None, "the reply is no list")
            yield from items
            if 'rel="next"' not in headers.get("link", ""):
                return

    def graphql(self, query: str, **variables: Any) -> Any:
        reply = self.send("POST", self._requester.graphql_url, {"query": query, "variables": variables})
        if optional(reply, "errors") or not optional(reply, "data"):
            raise GitHubError("POST /graphql", 400, _detail(reply))
        return reply["data"]

    def download(self, path: str, limit: int) -> bytes:
        """The first `limit` bytes. GitHub redirects to a storage host, which is not sent the token."""
        request = Request(self._api_url + path, headers={"User-Agent": "miracle"})
        request.add_unredirected_header("Authorization", f"token {self._token}")
        try:
            with urlopen(request, timeout=30) as reply:
                return bytes(reply.read(limit))
        except (OSError, HTTPException, ValueError) as error:
            raise GitHubError(f"GET {path}", getattr(error, "code", None), type(error).__name__) from None

    def _connect(self, timeout: int) -> None:
        self._requester = Github(
            base_url=self._api_url,
            auth=Auth.Token(self._token) if self._token else None,
            user_agent="miracle",
            timeout=timeout,
            retry=None,
            seconds_between_requests=None,
            seconds_between_writes=None,
        ).requester

    def _retrying(
        self,
        verb: str,
        path: str,
        parameters: dict[str, Any],
        body: Any = None,
        landed: Callable[[], Any] | None = None,
    ) -> tuple[dict[str, Any], Any]:
        pauses = iter(PAUSES if self._retries else ())
        while True:
            try:
                return self._once(verb, path, parameters, body)
            except GitHubError as error:
                pause = next(pauses, None)
                if pause is not None and error.wait is not None:
                    pause = max(pause, error.wait)
                if pause is None or pause > self._patience or not error.may_pass:
                    raise
                log.info("Trying again in %.1f s: %s", pause, error)
                self._patience -= pause
                sleep(pause)
                if landed and error.wait is None and (found := landed()):
                    return {}, found

    def _once(self, verb: str, path: str, parameters: dict[str, Any], body: Any) -> tuple[dict[str, Any], Any]:
        request = f"{verb} {path}"
        try:
            with self._lock:
                headers, reply = self._requester.requestJsonAndCheck(verb, path, parameters, input=body)
        except GithubException as error:
            detail = _detail(error.data)
            wait = _rate_limit_wait(error.status, error.headers or {}, detail)
            raise GitHubError(request, error.status, detail, wait) from None
        except (OSError, ValueError, RuntimeError) as error:  # The connection, broken JSON, a redirect elsewhere.
            raise GitHubError(request, None, type(error).__name__) from None
        is_other_text = text(reply, "data") and "json" not in headers.get("content-type", "")
        if is_other_text or (reply is None and verb != "PATCH"):
            raise GitHubError(request, None, "the reply is not JSON")
        return headers, reply


def _detail(reply: Any) -> str:
    causes = [cause if isinstance(cause, str) else text(cause, "message") for cause in optional(reply, "errors") or ()]
    return "; ".join(filter(None, [text(reply, "message"), *causes]))[:300] or "no reason given"


def _rate_limit_wait(status: int, headers: Mapping[str, str], detail: str) -> float | None:
    if status not in (403, 429):
        return None
    if headers.get("retry-after", "").isdecimal():
        return float(headers["retry-after"])
    if headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdecimal():
        return max(0, int(headers["x-ratelimit-reset"]) - time.time()) + 1
    return 60 if status == 429 or "rate limit" in detail.lower() else None
