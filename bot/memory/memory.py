"""One job's memory. Whatever goes wrong here costs a warning, and is not tried again."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

from bot.errors import MiracleError
from bot.lesson import Lesson
from bot.memory.embeddings import Embedder
from bot.memory.protocol import MemoryStore
from bot.memory.ranking import has_faded, rank, within
from bot.secrets import Secrets
from bot.settings import MemorySettings

MOST_MATCHES = 3
MOST_REMARKS = 5
NEAREST = 20
EMBEDDED_AT_ONCE = 32
log = logging.getLogger(__name__)


@dataclass
class Memory:
    store: MemoryStore
    settings: MemorySettings
    secrets: Secrets
    embedder: Embedder | None = None
    # What has happened since the stored lessons were written, as new and changed lessons.
    news: Callable[[Sequence[Lesson]], Iterable[Lesson]] = lambda stored: ()
    waits_for_publisher: bool = False  # A run then leaves what it learned in its result, and stores nothing.
    problems: list[str] = field(default_factory=list)
    _store_is_down: bool = False
    _unsaved: dict[str, Lesson] = field(default_factory=dict)

    def recall(self, query: str, paths: Callable[[], Collection[str]], *, with_remarks: bool = False) -> list[Lesson]:
        """What fits the query. Maintainers' wishes hold for any task, so `with_remarks` adds the latest of them."""
        known = self._stored | self._unsaved
        if not known:
            return []
        present = set(paths())
        lessons = [lesson for lesson in known.values() if not has_faded(lesson, present)]
        ranked = rank(query, lessons, self._similarities(query, lessons), self.settings.threshold)
        if not with_remarks:
            return within(self.settings.tokens, ranked[:MOST_MATCHES])
        latest = sorted((each for each in lessons if each.kind == "review"), key=lambda each: each.learned)[::-1]
        remarks = list({each.text: each for each in (*ranked, *latest) if each.kind == "review"}.values())
        matches = [each for each in ranked if each.kind != "review"]
        first, later = [*remarks[:2], *matches[:MOST_MATCHES]], remarks[2:MOST_REMARKS]
        return within(self.settings.tokens, first + later)

    def learn(self, lessons: Iterable[Lesson]) -> None:
        """They can be recalled at once, and are stored once they have been handed to `keep`."""
        stored = self._stored
        for lesson in lessons:
            old = self._unsaved.get(lesson.id, stored.get(lesson.id))
            if old is None or (old.state != "forgotten" and _gist(old) != _gist(lesson)):
                self._unsaved[lesson.id] = lesson

    def take_unsaved(self) -> tuple[Lesson, ...]:
        self._embed_missing()
        unsaved, self._unsaved = self._unsaved, {}
        return tuple(unsaved.values())

    def keep(self, lessons: Sequence[Lesson]) -> None:
        """The lessons may come from another job, which may have known fewer secrets."""
        clean = [each for each in lessons if self.secrets.redact_json(each.model_dump(mode="json")) == _plain(each)]
        if clean and not self._store_is_down:
            with self._using_store("Nothing is learned from this run."):
                self.store.write(clean)
                vars(self).pop("_stored", None)  # The job's next task reads them.

    @cached_property
    def _stored(self) -> dict[str, Lesson]:
        lessons: list[Lesson] = []
        with self._using_store("This run goes on without lessons."):
            lessons = self.store.read()
        stored = {lesson.id: lesson for lesson in lessons}
        for lesson in self.news(lessons):
            if lesson.id not in stored or stored[lesson.id].state != "forgotten":
                self._unsaved[lesson.id] = lesson
        return stored

    def _similarities(self, query: str, lessons: Sequence[Lesson]) -> dict[str, float]:
        model = self.embedder.model if self.embedder else None
        if not self._store_is_down and any(lesson.embedded_by == model for lesson in lessons):
            for vector in self._embed([self.secrets.redact(query)]):
                with self._using_store("Lessons are recalled by their words alone."):
                    return self.store.nearest(vector, str(model), NEAREST)
        return {}

    def _embed_missing(self) -> None:
        """New lessons first, then some that were stored without this model's vectors."""
        if not self.embedder or self._store_is_down:
            return
        model = self.embedder.model
        older = [lesson for key, lesson in self._stored.items() if key not in self._unsaved]
        lessons = [
            lesson
            for lesson in (*self._unsaved.values(), *reversed(older))
            if lesson.embedded_by != model and lesson.state in ("kept", "open") and not lesson.origin
        ][:EMBEDDED_AT_ONCE]
        vectors = self._embed([f"{lesson.cue}\n{lesson.text}".strip() for lesson in lessons])
        for lesson, vector in zip(lessons, vectors, strict=False):
            self._unsaved[lesson.id] = lesson.model_copy(update={"vector": vector, "embedded_by": model})

    def _embed(self, texts: Sequence[str]) -> list[str]:
        try:
            return self.embedder.embed(texts) if self.embedder and texts else []
        except MiracleError as error:
            self.embedder = None
            self._warn(f"Lessons are recalled by their words alone. {error}")
            return []

    @contextmanager
    def _using_store(self, consequence: str) -> Iterator[None]:
        try:
            yield
        except MiracleError as error:
            self._store_is_down = True
            self._warn(f"{consequence} {error}")

    def _warn(self, problem: str) -> None:
        self.problems.append(self.secrets.redact(f"Memory: {problem}"))
        log.warning("%s", self.problems[-1])


def _plain(lesson: Lesson) -> object:
    return lesson.model_dump(mode="json")


def _gist(lesson: Lesson) -> object:
    """Learning the same again changes nothing, so that a rerun writes nothing. A faded lesson comes back."""
    return lesson.text, lesson.files, lesson.state == "closed"
