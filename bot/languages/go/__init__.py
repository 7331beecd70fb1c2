"""Go."""

from bot.languages.go.ecosystem import GoEcosystem
from bot.languages.go.hints import HINTS
from bot.languages.go.layout import GoLayout
from bot.languages.go.runner import GoRunner
from bot.languages.go.syntax import GoSyntax


class Go:
    name = "go"
    suffixes = (".go",)
    layout = GoLayout()
    syntax = GoSyntax()
    ecosystem = GoEcosystem()
    runners = (GoRunner,)
    hints = HINTS
