"""The conversation on one issue or pull request, and Miracle's one status comment in it."""

import re
from collections.abc import Iterable
from typing import Any

from bot.github.api import Api
from bot.github.ledger import STATUS_MARKER, Ledger
from bot.github.records import MARKER, Comment
from bot.github.transport import GitHubError
from bot.secrets import Secrets

_REPLY = re.compile(rf"{MARKER}reply (.*?)-->")


class Thread:
    def __init__(self, api: Api, number: int, secrets: Secrets) -> None:
        self.api, self.number, self._secrets = api, number, secrets
        self.comments = api.comments(number)
        status = next(filter(self.is_status, self.comments), None)
        self._status_id = status.id if status else None
        self.ledger = Ledger.read(status.body if status else "")

    def is_status(self, comment: Comment) -> bool:
        return comment.body.startswith(STATUS_MARKER) and self.api.is_miracle(comment.author)

    def answered(self) -> set[str]:
        replies = ((_REPLY.match(comment.body), comment.author) for comment in self.comments)
        replied = (
            key for found, author in replies if found and self.api.is_miracle(author) for key in found[1].split()
        )
        return {*self.ledger.answered, *replied}

    def note(self, **changes: Any) -> None:
        """Change the ledger. It is stored with the next `show`."""
        self.ledger = self.ledger.model_copy(update=changes)

    def show(self, markdown: str) -> None:
        body = f"{self.ledger.marker()}\n\n{self._secrets.redact(markdown)}"
        if self._status_id is not None:
            try:
                self.api.edit_comment(self._status_id, body)
                return
            except GitHubError as error:
                if error.status != 404:  # Else someone deleted it.
                    raise
        self._status_id = self.api.post_comment(self.number, body, is_this=self.is_status).id

    def reply(self, keys: Iterable[str], markdown: str) -> None:
        """An answer that needs no run, and so leaves the status as it is."""
        body = f"{MARKER}reply {' '.join(keys)} -->\n\n{self._secrets.redact(markdown)}"
        known = {comment.id for comment in self.comments}

        def is_this(comment: Comment) -> bool:
            return comment.id not in known and comment.body.strip() == body

        self.comments.append(self.api.post_comment(self.number, body, is_this=is_this))
