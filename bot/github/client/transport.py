"""Sends requests to GitHub through PyGithub, with limited retries.

PyGithub's own retries and paging are not used. Its retries repeat a write whose reply was lost, and its paging sends
the token to an address that it takes from a reply.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from http.client import HTTPException
from time import sleep
from typing import Any
from urllib.request import Request, urlopen

from github import Auth, Github, GithubException
from github.Requester import Requester

from bot.core.errors import MiracleError
from bot.github.client.records import optional, text

log = logging.getLogger(__name__)

PAUSES = (0.5, 2, 6)  # Seconds before each retry.
MAX_WAIT_SECONDS = 180  # For all the retries of one run together.
PAGE_SIZE = 100
_GRAPHQL = "POST /graphql"
_REMEDIES = {
    401: "Check the `github-token` input: the token is wrong or has expired.",
    403: "Check the job's `permissions:` against the workflow in Miracle's documentation.",
    404: "Check that it exists, and that the job's `permissions:` let the token see it.",
}

_Response = tuple[dict[str, Any], Any]  # The headers and the decoded body.


class GitHubError(MiracleError):
    def __init__(self, request: str, status: int | None, detail: str, wait: float | None = None) -> None:
        self.status, self.detail = status, detail
        self.wait = wait  # Seconds until the rate limit ends, if one was hit.
        if wait is not None:
            message = f"GitHub's rate limit stopped `{request}`. Try again in {max(1, round(wait / 60))} min."
        elif self.is_retryable:
            message = f"GitHub failed on `{request}` ({status or 'no reply'}: {detail}). Try again later."
        else:
            message = f"GitHub refused `{request}` ({status}: {detail}). {_REMEDIES.get(status or 0, '')}"
        super().__init__(message.strip())

    @property
    def is_retryable(self) -> bool:
        return self.wait is not None or self.status is None or self.status >= 500


class NotFound(GitHubError):
    """GitHub answered with status 404."""


class Transport:
    def __init__(self, api_url: str, token: str) -> None:
        self._api_url, self._token = api_url, token
        self._lock = threading.Lock()  # PyGithub keeps a request's state on its one connection.
        self._wait_left: float = MAX_WAIT_SECONDS
        self._retries = True
        self._requester = self._connect(timeout=15)

    def hurry(self) -> None:
        """Give each later request one short try, because the runner is about to kill the job."""
        self._wait_left = 0
        self._requester = self._connect(timeout=2)

    @contextmanager
    def best_effort(self, purpose: str) -> Iterator[None]:
        """For requests that the run can do without. Each gets one try, and a failure only ends the block."""
        retries, self._retries = self._retries, False
        try:
            yield
        except MiracleError as error:
            log.info("Could not %s: %s", purpose, error)
        finally:
            self._retries = retries

    def send(self, verb: str, path: str, body: Any = None, existing: Callable[[], Iterable[Any]] = list) -> Any:
        """Return the reply. Before a retry, `existing` looks for what the failed write may have made."""
        call = partial(self._requester.requestJsonAndCheck, verb, path, input=body)
        return self._with_retries(f"{verb} {path}", call, existing)[1]

    def pages(self, path: str, parameters: Mapping[str, str] = {}, *, limit: int = 100) -> Iterator[Any]:
        """Yield the items of a list, from at most `limit` pages."""
        for page in range(1, limit + 1):
            query = {**parameters, "per_page": PAGE_SIZE, "page": page}
            call = partial(self._requester.requestJsonAndCheck, "GET", path, query)
            headers, items = self._with_retries(f"GET {path}", call)
            if not isinstance(items, list):
                raise GitHubError(f"GET {path}", None, "the reply is no list")
            yield from items
            if 'rel="next"' not in headers.get("link", ""):
                return

    def query(self, query: str, **variables: Any) -> Any:
        """Run a GraphQL query, and return its data."""
        _, reply = self._with_retries(_GRAPHQL, partial(self._requester.graphql_query, query, variables))
        if not optional(reply, "data"):
            raise GitHubError(_GRAPHQL, 400, _detail(reply))
        return reply["data"]

    def mutate(self, mutation: str, **fields: Any) -> None:
        call = partial(self._requester.graphql_named_mutation, mutation, fields, "clientMutationId")
        if not self._with_retries(_GRAPHQL, call)[1]:
            raise GitHubError(_GRAPHQL, 400, "the reply has no data")

    def download(self, path: str, limit: int) -> bytes:
        """Return the first `limit` bytes. GitHub redirects to a storage host, which is not sent the token."""
        request = Request(self._api_url + path, headers={"User-Agent": "miracle"})
        request.add_unredirected_header("Authorization", f"token {self._token}")
        try:
            with urlopen(request, timeout=30) as reply:
                return bytes(reply.read(limit))
        except (OSError, HTTPException, ValueError) as error:
            raise GitHubError(f"GET {path}", getattr(error, "code", None), type(error).__name__) from None

    def _connect(self, timeout: int) -> Requester:
        return Github(
            base_url=self._api_url,
            auth=Auth.Token(self._token) if self._token else None,
            user_agent="miracle",
            timeout=timeout,
            retry=None,
            seconds_between_requests=None,
            seconds_between_writes=None,
        ).requester

    def _with_retries(
        self, request: str, call: Callable[[], _Response], existing: Callable[[], Iterable[Any]] = list
    ) -> _Response:
        for least_pause in PAUSES if self._retries else ():
            try:
                return self._try_once(request, call)
            except GitHubError as error:
                pause = max(least_pause, error.wait or 0)
                if pause > self._wait_left or not error.is_retryable:
                    raise
                log.info("Trying again in %.1f s: %s", pause, error)
                self._wait_left -= pause
                sleep(pause)
                if error.wait is None and (found := next(iter(existing()), None)):
                    return {}, found
        return self._try_once(request, call)

    def _try_once(self, request: str, call: Callable[[], _Response]) -> _Response:
        try:
            with self._lock:
                headers, reply = call()
        except GithubException as error:
            # PyGithub reports GraphQL's NOT_FOUND as 404. Here that status means that the server has no GraphQL.
            is_not_found = request == _GRAPHQL and error.status == 404 and optional(error.data, "errors")
            status, detail = 400 if is_not_found else error.status, _detail(error.data)
            kind = NotFound if status == 404 else GitHubError
            raise kind(request, status, detail, _rate_limit_wait(status, error.headers or {}, detail)) from None
        except (OSError, RuntimeError, ValueError, TypeError, AttributeError) as error:
            # A broken connection, a redirect to another host, or a reply that PyGithub cannot read.
            raise GitHubError(request, None, type(error).__name__) from None
        is_other_text = text(reply, "data") and "json" not in headers.get("content-type", "")
        if is_other_text or (reply is None and not request.startswith("PATCH")):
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
