"""Python."""

from bot.languages.python.ecosystem import PythonEcosystem
from bot.languages.python.hints import HINTS
from bot.languages.python.layout import PythonLayout
from bot.languages.python.runner import PythonRunner
from bot.languages.python.syntax import PythonSyntax


class Python:
    name = "python"
    suffixes = (".py",)
    layout = PythonLayout()
    syntax = PythonSyntax()
    ecosystem = PythonEcosystem()
    runners = (PythonRunner,)
    hints = HINTS
