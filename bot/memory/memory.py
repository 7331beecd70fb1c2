"""One job's memory. Whatever goes wrong here costs a warning, and is not tried again."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

from bot.config.settings import MemorySettings
from bot.core.errors import MiracleError
from bot.core.lesson import Lesson
from bot.core.secrets import Secrets
from bot.memory.cues import plain_words
from bot.memory.embeddings import Embedder
from bot.memory.entry import Entry
from bot.memory.protocol import MemoryStore
from bot.memory.ranking import has_faded, rank, within
from bot.memory.vectors import closest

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
    # From the lessons of open pull requests to what has happened there since, as new and changed lessons.
    news: Callable[[Sequence[Lesson]], Iterable[Lesson]] = lambda waiting: ()
    waits_for_publisher: bool = False  # A run then leaves what it learned in its result, and stores nothing.
    this_pull: int | None = None  # Its own remarks are for the task to bring, which knows which of them still stand.
    problems: list[str] = field(default_factory=list)
    _store_is_down: bool = False
    _unsaved: dict[str, Lesson] = field(default_factory=dict)

    def recall(self, query: str, paths: Callable[[], Collection[str]], *, with_remarks: bool = False) -> list[Lesson]:
        """What fits the query. Maintainers' wishes hold for any task, so `with_remarks` adds the latest of them."""
        entries = self._live()
        if not entries:
            return []
        present = set(paths())

        def first(count: int, among: Iterable[Entry]) -> list[Lesson]:
            fresh = (lesson for lesson in _lessons(among) if not has_faded(lesson, present))
            return list(islice((lesson for lesson in fresh if not self._is_remark_on_this_pull(lesson)), count))

        ranked = rank(query, entries, self._similarities(query), self.settings.threshold)
        if not with_remarks:
            return within(self.settings.tokens, first(MOST_MATCHES, ranked))
        latest = sorted((each for each in entries if each.kind == "review"), key=lambda each: each.learned)[::-1]
        remarks = first(MOST_REMARKS, {each.id: each for each in (*ranked, *latest) if each.kind == "review"}.values())
        matches = first(MOST_MATCHES, (each for each in ranked if each.kind != "review"))
        return within(self.settings.tokens, [*remarks[:2], *matches, *remarks[2:]])

    def learn(self, lessons: Iterable[Lesson]) -> None:
        """They can be recalled at once, and are stored once they have been handed to `keep`."""
        stored = self._stored
        for lesson in lessons:
            old = self._unsaved.get(lesson.id) or (stored[lesson.id].lesson() if lesson.id in stored else None)
            if old is None or (old.state != "forgotten" and _gist(old) != _gist(lesson)):
                self._unsaved[lesson.id] = lesson

    def take_unsaved(self) -> tuple[Lesson, ...]:
        self._embed_missing()
        unsaved, self._unsaved = self._unsaved, {}
        return tuple(unsaved.values())

    def keep(self, lessons: Sequence[Lesson]) -> None:
        """The lessons may come from another job, which may have known fewer secrets."""
        clean = [lesson for lesson in lessons if not self._holds_a_secret(lesson)]
        if clean and not self._store_is_down:
            with self._using_store("Nothing is learned from this run."):
                self.store.write(clean)
                vars(self).pop("_stored", None)  # The job's next task reads them.

    @cached_property
    def _stored(self) -> dict[str, Entry]:
        stored: dict[str, Entry] = {}
        with self._using_store("This run goes on without lessons."):
            stored = self.store.read()
        for lesson in self.news(list(_lessons(entry for entry in stored.values() if entry.state == "open"))):
            if lesson.id not in stored or stored[lesson.id].state != "forgotten":
                self._unsaved[lesson.id] = lesson
        return stored

    def _live(self) -> list[Entry]:
        known = self._stored | {key: Entry.of(lesson) for key, lesson in self._unsaved.items()}
        return [entry for entry in known.values() if entry.is_live]

    def _is_remark_on_this_pull(self, lesson: Lesson) -> bool:
        return lesson.kind == "review" and lesson.pull is not None and lesson.pull == self.this_pull

    def _holds_a_secret(self, lesson: Lesson) -> bool:
        fields = lesson.model_dump(mode="json")
        return bool(self.secrets.redact_json(fields) != fields)

    def _similarities(self, query: str) -> dict[str, float]:
        self._embed_missing()
        if self.embedder and not self._store_is_down:
            model = self.embedder.model
            for vector in self._embed([self.secrets.redact(query)]):
                unsaved = closest(vector, model, map(Entry.of, self._unsaved.values()), NEAREST)
                with self._using_store("Lessons are recalled by their words alone."):
                    return self.store.nearest(vector, model, NEAREST) | unsaved
        return {}

    def _embed_missing(self) -> None:
        """Some of the lessons that have no vector from this model, the latest first."""
        if not self.embedder or self._store_is_down:
            return
        model = self.embedder.model
        lacking = [entry for entry in self._live() if entry.embedded_by != model]
        missing = _lessons(sorted(lacking, key=lambda entry: entry.learned, reverse=True))
        lessons = list(islice((lesson for lesson in missing if not lesson.is_shared), EMBEDDED_AT_ONCE))
        vectors = self._embed([f"{lesson.cue}\n{lesson.text}".strip() for lesson in lessons])
        for lesson, vector in zip(lessons, vectors, strict=False):
            self._unsaved[lesson.id] = lesson.model_copy(update={"vector": vector, "embedded_by": model})

    def _embed(self, texts: Sequence[str]) -> list[str]:
        try:
            return self.embedder.embed(list(map(plain_words, texts))) if self.embedder and texts else []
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


def _lessons(entries: Iterable[Entry]) -> Iterator[Lesson]:
    return filter(None, map(Entry.lesson, entries))


def _gist(lesson: Lesson) -> object:
    """Learning the same again changes nothing, so that a rerun writes nothing. A faded lesson comes back."""
    return lesson.text, lesson.files, lesson.state == "closed"
