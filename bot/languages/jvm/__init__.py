"""Java and Kotlin."""

from bot.languages.jvm.ecosystem import JvmEcosystem
from bot.languages.jvm.hints import HINTS
from bot.languages.jvm.layout import JvmLayout
from bot.languages.jvm.runner import GradleRunner, MavenRunner
from bot.languages.jvm.syntax import JvmSyntax


class Jvm:
    name = "jvm"
    suffixes = (".java", ".kt")
    layout = JvmLayout()
    syntax = JvmSyntax()
    ecosystem = JvmEcosystem()
    runners = (MavenRunner, GradleRunner)
    hints = HINTS
