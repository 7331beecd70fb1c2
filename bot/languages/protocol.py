"""Everything that Miracle knows about one language."""

from collections.abc import Sequence
from typing import Protocol

from bot.languages.ecosystem import Ecosystem
from bot.languages.hints import SearchHints
from bot.languages.integrity import Integrity
from bot.languages.layout import Layout
from bot.suites import SuiteRunner
from bot.syntax import Syntax


class Language(Protocol):
    """Each part is a base class with defaults, so a language overrides only what it does differently."""

    @property
    def name(self) -> str: ...

    @property
    def suffixes(self) -> tuple[str, ...]:
        """The endings of its source files."""

    @property
    def layout(self) -> Layout:
        """Which files are tests, and how files import each other."""

    @property
    def syntax(self) -> Syntax:
        """Its parser."""

    @property
    def integrity(self) -> Integrity:
        """Whether a changed file still parses, and whether a removed name is still used."""

    @property
    def ecosystem(self) -> Ecosystem:
        """Manifests and locks, install, checks and scaffold."""

    @property
    def runners(self) -> Sequence[type[SuiteRunner]]:
        """Its test runners."""

    @property
    def hints(self) -> SearchHints:
        """What helps to find its code from the words of an issue."""
