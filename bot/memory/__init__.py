"""Lessons from earlier runs, as one job sees them. A failure is only a warning, and is not tried again."""

import logging
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from bot.config.settings import MemorySettings
from bot.core.errors import MiracleError
from bot.core.lesson import Lesson
from bot.core.secrets import Secrets
from bot.core.text import counted, short_digest
from bot.llm.endpoint import OPENAI_URL
from bot.memory.embeddings import Embedder, closest
from bot.memory.lessons import fit_in_budget, has_faded, plain_words
from bot.memory.postgres import URL_VARIABLE, PostgresStore
from bot.memory.ranking import rank
from bot.memory.stores import FileStore
from bot.memory.stores import MemoryStore as MemoryStore
from bot.workspace.checkout import Repository

MOST_MATCHES = 3
MOST_REMARKS = 5
NEAREST = 20
EMBEDDED_AT_ONCE = 32
log = logging.getLogger(__name__)
_HOSTED = re.compile(r"(?:(?:https?|ssh|git)://[^/]+/|[^/:]+:(?!//))(.+?)(?:\.git)?/*")


@dataclass
class Memory:
    store: MemoryStore
    settings: MemorySettings
    secrets: Secrets
    embedder: Embedder | None = None
    # Takes the lessons of open pull requests. Returns new and changed lessons for what has happened there since.
    news: Callable[[Sequence[Lesson]], Iterable[Lesson]] = lambda waiting: ()
    waits_for_publisher: bool = False  # If set, a run puts what it learned in its result, and stores nothing.
    this_pull: int | None = None  # Its review remarks are not recalled: the task has those that still apply.
    problems: list[str] = field(default_factory=list)
    _store_is_down: bool = False
    _cache: dict[str, Lesson] | None = field(default=None, init=False)
    _unsaved: dict[str, Lesson] = field(default_factory=dict)

    def recall(self, query: str, paths: Callable[[], Collection[str]], *, with_remarks: bool = False) -> list[Lesson]:
        """Return the lessons that fit the query. `with_remarks` adds recent review remarks, which suit any task."""
        lessons = self._live()
        if not lessons:
            return []
        present = set(paths())

        def first(count: int, among: Iterable[Lesson]) -> list[Lesson]:
            fresh = (lesson for lesson in among if not has_faded(lesson, present))
            return list(islice((lesson for lesson in fresh if not self._is_remark_on_this_pull(lesson)), count))

        ranked = rank(query, lessons, self._similarities(query), self.settings.threshold)
        if not with_remarks:
            return fit_in_budget(self.settings.tokens, first(MOST_MATCHES, ranked))
        latest = sorted((each for each in lessons if each.kind == "review"), key=lambda each: each.learned)[::-1]
        remarks = first(MOST_REMARKS, {each.id: each for each in (*ranked, *latest) if each.kind == "review"}.values())
        matches = first(MOST_MATCHES, (each for each in ranked if each.kind != "review"))
        return fit_in_budget(self.settings.tokens, [*remarks[:2], *matches, *remarks[2:]])

    def learn(self, lessons: Iterable[Lesson]) -> None:
        """Add lessons for this job to recall. They are stored only when they are passed to `keep`."""
        stored = self._stored()
        for lesson in lessons:
            old = self._unsaved.get(lesson.id) or stored.get(lesson.id)
            if old is None or (old.state != "forgotten" and _compared_parts(old) != _compared_parts(lesson)):
                self._unsaved[lesson.id] = lesson

    def take_unsaved(self) -> tuple[Lesson, ...]:
        self._embed_missing()
        unsaved, self._unsaved = self._unsaved, {}
        return tuple(unsaved.values())

    def keep(self, lessons: Sequence[Lesson]) -> None:
        """Store the lessons, except any that holds a secret. They may come from a job that knew fewer secrets."""
        clean = [lesson for lesson in lessons if not self._holds_a_secret(lesson)]
        if refused := len(lessons) - len(clean):
            self._warn(f"{counted(refused, 'lesson')} held a secret, and so went unstored.")
        if clean and not self._store_is_down:
            with self._using_store("Nothing is learned from this run."):
                self.store.write(clean)
                self._cache = None  # The job's next task reads them.

    def _stored(self) -> dict[str, Lesson]:
        if self._cache is None:
            stored: dict[str, Lesson] = {}
            with self._using_store("This run goes on without lessons."):
                stored = self.store.read(self._warn)
            for lesson in self.news([each for each in stored.values() if each.state == "open"]):
                if lesson.id not in stored or stored[lesson.id].state != "forgotten":
                    self._unsaved[lesson.id] = lesson
            self._cache = stored
        return self._cache

    def _live(self) -> list[Lesson]:
        return [lesson for lesson in (self._stored() | self._unsaved).values() if lesson.state in ("kept", "open")]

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
                unsaved = closest(vector, model, self._unsaved.values(), NEAREST)
                with self._using_store("Lessons are recalled by their words alone."):
                    return self.store.nearest(vector, model, NEAREST) | unsaved
        return {}

    def _embed_missing(self) -> None:
        """Embed the latest of the lessons that have no vector from this model."""
        if not self.embedder or self._store_is_down:
            return
        model = self.embedder.model
        missing = [lesson for lesson in self._live() if lesson.embedded_by != model and not lesson.is_shared]
        lessons = sorted(missing, key=lambda lesson: lesson.learned, reverse=True)[:EMBEDDED_AT_ONCE]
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
        if (message := self.secrets.redact(f"Memory: {problem}")) not in self.problems:
            self.problems.append(message)
            log.warning("%s", message)


def _compared_parts(lesson: Lesson) -> object:
    """Return the parts that decide whether a lesson has changed, so that a rerun writes nothing."""
    return lesson.text, lesson.files, lesson.state == "closed"


def open_memory(
    settings: MemorySettings, secrets: Secrets, variable: Callable[[str], str], repository: str, embedded: MemoryStore
) -> Memory | None:
    """Nothing is read or contacted until the memory is used. `variable` reads the environment."""
    if settings.store == "none":
        return None
    store = embedded
    if settings.store == "postgres":
        store = PostgresStore(variable(URL_VARIABLE), repository.casefold(), shares=settings.share)
    base_url = variable("OPENAI_BASE_URL") or OPENAI_URL
    embedder = Embedder(settings.embeddings, base_url, variable("OPENAI_API_KEY")) if settings.embeddings else None
    return Memory(store, settings, secrets, embedder)


def local_memory(checkout: Path, settings: MemorySettings, secrets: Secrets, state: Path) -> Memory | None:
    """Open the memory for a local run. Clones of one hosted repository share their lessons."""
    name = hosted_name(origin_of(checkout)) or str(checkout)
    store = FileStore(state / f"lessons-{short_digest(name)}.jsonl")
    return open_memory(settings, secrets, lambda name: os.environ.get(name, "").strip(), name, store)


def origin_of(checkout: Path) -> str:
    return Repository.at(checkout).git.text("config", "--get", "remote.origin.url", accept=(0, 1))


def hosted_name(url: str) -> str | None:
    """Return OWNER/NAME from a remote's URL, as the action knows the repository."""
    found = _HOSTED.fullmatch(url)
    return found[1].casefold() if found else None
