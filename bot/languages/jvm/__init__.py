"""Java and Kotlin."""

from bot.languages.jvm.ecosystem import JvmEcosystem
from bot.languages.jvm.runner import GradleRunner, MavenRunner
from bot.languages.jvm.syntax import JvmSyntax
from bot.languages.layout import Layout


class Jvm:
    name = "jvm"
    suffixes = (".java", ".kt")
    layout = Layout()
    syntax = JvmSyntax()
    ecosystem = JvmEcosystem()
    runners = (MavenRunner, GradleRunner)
