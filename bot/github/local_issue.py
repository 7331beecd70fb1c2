"""Reads an issue and downloads its images for `miracle fix --issue`. A public repository needs no token."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from bot.core.task import Image
from bot.github.client.api import Api
from bot.github.client.attachments import Attachments
from bot.github.client.records import Account
from bot.github.client.transport import Transport
from bot.github.clone import origin_repository
from bot.github.task import FixRequest, Said, remarks_in, request_on_issue
from bot.github.unread import Unread

_ACCESS_UNKNOWN = (
    "The model was not told to follow {}, whose access could not be looked up. "
    "Set GITHUB_TOKEN to a token with push access."
)


class LocalGitHub:
    def __init__(self, checkout: Path, environ: Mapping[str, str]) -> None:
        self._api_url = environ.get("GITHUB_API_URL") or "https://api.github.com"
        self._token = environ.get("GITHUB_TOKEN", "").strip()
        self._repository = environ.get("GITHUB_REPOSITORY") or origin_repository(checkout, environ)
        # If only the API is named, the token is that server's and must not go to github.com.
        implied = self._api_url.rstrip("/").removesuffix("/api/v3").replace("://api.", "://", 1)
        self._server_url = environ.get("GITHUB_SERVER_URL") or implied

    def request(self, number: int) -> FixRequest:
        api, unread = Api(Transport(self._api_url, self._token), self._repository), Unread()
        issue, comments = api.issue(number), api.comments(number)

        def is_maintainer(account: Account) -> bool:
            with api.best_effort("look up a commenter's permission"):
                return not account.is_bot and api.can_write(account.login)
            unread.comments((each for each in comments if each.author == account), _ACCESS_UNKNOWN)
            return False

        return request_on_issue(issue, Said(remarks_in(comments, is_maintainer, set(), unread), unread=unread))

    def download(self, images: Sequence[Image]) -> tuple[Image, ...]:
        return Attachments(self._server_url, self._api_url, self._repository, self._token).download(images)
