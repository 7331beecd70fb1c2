from collections.abc import Collection

from bot.syntax.base import Syntax
from bot.syntax.brace_outline import outline_braces
from bot.syntax.outline import Outline
from bot.syntax.tokens import flat, language_of, tokenize


class BraceSyntax(Syntax):
    def bare_code(self, path: str, text: str) -> str:
        return flat(tokenize(text, language)) if (language := language_of(path)) else ""

    def outline(self, path: str, text: str, test_modules: Collection[str]) -> Outline | None:
        return outline_braces(text, language) if (language := language_of(path)) else None
