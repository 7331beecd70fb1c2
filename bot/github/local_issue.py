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


class LocalGitHub:
    def __init__(self, checkout: Path, environ: Mapping[str, str]) -> None:
        self._api_url = environ.get("GITHUB_API_URL") or "https://api.github.com"
        self._token = environ.get("GITHUB_TOKEN", "").strip()
        self._repository = environ.get("GITHUB_REPOSITORY") or origin_repository(checkout, environ)
        # If only the API is named, the token is that server's and must not go to github.com.
        implied = self._api_url.rstrip("/").removesuffix("/api/v3").replace("://api.", "://", 1)
        self._server_url = environ.get("GITHUB_SERVER_URL") or implied

    def request(self, number: int) -> FixRequest:
        api = Api(Transport(self._api_url, self._token), self._repository)

        def is_maintainer(account: Account) -> bool:
            with api.best_effort("look up a commenter's permission"):
                return not account.is_bot and api.can_write(account.login)
            return False

        return request_on_issue(api.issue(number), Said(remarks_in(api.comments(number), is_maintainer, unseen=set())))

    def download(self, images: Sequence[Image]) -> tuple[Image, ...]:
        return Attachments(self._server_url, self._api_url, self._repository, self._token).download(images)
