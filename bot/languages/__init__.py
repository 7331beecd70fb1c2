"""The registry of languages. Code outside this package asks here, and names no language itself."""

from bot.languages.ecosystem import Ecosystem
from bot.languages.generic import UnknownRunner
from bot.languages.go import Go
from bot.languages.javascript import JavaScript
from bot.languages.jvm import Jvm
from bot.languages.layout import Layout
from bot.languages.protocol import Language
from bot.languages.python import Python
from bot.languages.rust import Rust
from bot.syntax import Syntax

__all__ = ["GENERIC", "LANGUAGES", "Language", "language_of"]


class Generic:
    """The fallback, for a file of no known language."""

    name = "generic"
    suffixes = ()
    layout = Layout()
    syntax = Syntax()
    ecosystem = Ecosystem()
    runners = (UnknownRunner,)


LANGUAGES: tuple[Language, ...] = (Python(), Go(), Rust(), Jvm(), JavaScript())
GENERIC: Language = Generic()


def language_of(path: str) -> Language:
    return next((language for language in LANGUAGES if path.endswith(language.suffixes)), GENERIC)
