"""The conversation on one issue or pull request, and Miracle's one status comment in it."""

import re
from collections.abc import Iterable
from typing import Any

from bot.core.secrets import Secrets
from bot.github.api import Api
from bot.github.ledger import STATUS_MARKER, Ledger
from bot.github.records import MARKER, Comment, Pull
from bot.github.transport import GitHubError

_REPLY = re.compile(rf"{MARKER}reply (.*?)-->")


class Thread:
    def __init__(self, api: Api, number: int, secrets: Secrets, pull: Pull | None = None) -> None:
        self.api, self.number, self._secrets, self.pull = api, number, secrets, pull
        self.comments = api.comments(number)
        if pull:
            self.comments = sorted([*self.comments, *api.review_comments(number)], key=lambda each: each.created_at)
        status = next(filter(self.is_status, self.comments), None)
        self._status_id = status.id if status else None
        self.ledger = Ledger.read(status.body if status else "")
        self._shown = status.body.partition("-->")[2].strip() if status else ""

    def reread(self) -> "Thread":
        return Thread(self.api, self.number, self._secrets, self.pull)

    def read_new_replies(self) -> None:
        """Another run may have answered meanwhile."""
        self.comments += [each for each in self.reread().comments if each.is_marked and each not in self.comments]

    def is_status(self, comment: Comment) -> bool:
        is_marked = comment.place == "issue" and comment.body.startswith(STATUS_MARKER)
        return is_marked and self.api.is_miracle(comment.author)

    def answered(self) -> set[str]:
        return {*self.ledger.answered, *self.replied_to()}

    def replied_to(self) -> set[str]:
        replies = ((_REPLY.match(comment.body), comment.author) for comment in self.comments)
        return {key for found, author in replies if found and self.api.is_miracle(author) for key in found[1].split()}

    def note(self, **changes: Any) -> None:
        """Change the ledger. It is stored with the next `show`."""
        self.ledger = self.ledger.model_copy(update=changes)

    def save(self) -> None:
        """Store the ledger, and leave what the status comment shows."""
        self.show(self._shown)

    def show(self, markdown: str) -> None:
        self._shown = markdown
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
        body = self._reply_to(keys, markdown)
        known = {comment.id for comment in self.comments}

        def is_this(comment: Comment) -> bool:
            return comment.id not in known and comment.body.strip() == body

        self.comments.append(self.api.post_comment(self.number, body, is_this=is_this))

    def reply_on_line(self, first_comment: int, keys: Iterable[str], markdown: str) -> None:
        self.api.reply_in_thread(self.number, first_comment, self._reply_to(keys, markdown))

    def _reply_to(self, keys: Iterable[str], markdown: str) -> str:
        return f"{MARKER}reply {' '.join(keys)} -->\n\n{self._secrets.redact(markdown)}"
