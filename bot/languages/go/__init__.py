"""Go."""

from bot.languages.go.ecosystem import GoEcosystem
from bot.languages.go.runner import GoRunner
from bot.languages.go.syntax import GoSyntax
from bot.languages.layout import Layout


class Go:
    name = "go"
    suffixes = (".go",)
    layout = Layout()
    syntax = GoSyntax()
    ecosystem = GoEcosystem()
    runners = (GoRunner,)
