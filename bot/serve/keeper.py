"""Keeping a session for the agent: made when first needed, made anew after a commit, and never lost in silence."""

from collections.abc import Callable
from contextlib import closing, suppress

from bot.core.errors import MiracleError
from bot.core.text import one_line
from bot.run.job import Job, Progress
from bot.serve.session import Session
from bot.workspace import Patch, PathError


class Keeper:
    def __init__(self, job: Job, approved: frozenset[str], tell_agent: Callable[[str], None]) -> None:
        self.patch_file = job.out / "workspace.diff"
        self._job, self._approved, self._tell_agent = job, approved, tell_agent
        self._session: Session | None = None

    @property
    def is_open(self) -> bool:
        return self._session is not None

    def session(self) -> Session:
        """Up to date with the checkout."""
        older = self._session
        if older:
            self._tell_agent(older.follow_checkout())
            if not older.is_outdated:
                return older
        newer = Session(self._job, self._approved, self._report)
        try:
            if older:
                newer.take_over(older)
        except BaseException:
            newer.close()
            raise
        self._session = newer
        if older:
            older.close()
        return newer

    def edits(self) -> tuple[Session, Patch]:
        session = self.session()
        edits, scratch = session.edits()
        if scratch:
            self._tell_agent(f"Left out as scratch: {one_line(', '.join(scratch), 1000)}")
        return session, edits

    def save(self, edits: Patch) -> None:
        text = self._job.secrets.redact(edits.diff.decode(errors="surrogateescape"))
        self.patch_file.write_bytes(text.encode(errors="surrogateescape"))

    def close(self) -> bool:
        """True if there were edits, which are then in `patch_file`."""
        session, self._session = self._session, None
        if session:
            with closing(session), suppress(MiracleError, PathError, OSError):
                if (edits := session.edits()[0]).changes:
                    self.save(edits)
                    self._report(f"The edits made through the tools are in {self.patch_file}")
                    return True
        return False

    def _report(self, message: str) -> None:
        self._job.progress(Progress("workspace", self._job.secrets.redact(message)))
