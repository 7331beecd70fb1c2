"""Python."""

from bot.languages.layout import Layout
from bot.languages.python.ecosystem import PythonEcosystem
from bot.languages.python.runner import PythonRunner
from bot.languages.python.syntax import PythonSyntax


class Python:
    name = "python"
    suffixes = (".py",)
    layout = Layout()
    syntax = PythonSyntax()
    ecosystem = PythonEcosystem()
    runners = (PythonRunner,)
