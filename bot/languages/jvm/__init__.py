"""Java and Kotlin."""

from bot.languages.hints import SearchHints
from bot.languages.jvm.ecosystem import JvmEcosystem
from bot.languages.jvm.runner import GradleRunner, MavenRunner
from bot.languages.jvm.syntax import JavaSyntax
from bot.languages.layout import Layout


class JvmLayout(Layout):
    test_names = r"[a-z]Tests?\.\w+$"

    config_files = r"junit-platform\.properties"
    test_folders = r"(^|/)src/(test|\w+Test|testFixtures)/"

    chance = r"(nanoTime|currentTimeMillis)\(\)"
    swallows_error = r"catch\([^()]*\)\{(return[^;}(]*;)?\}"
    suppresses_check = r"@Suppress(Warnings)?\(.*"
    reads_file = "readString"

    folder_is_package = True


class Jvm:
    name = "jvm"
    suffixes = (".java", ".kt")
    layout = JvmLayout()
    syntax = JavaSyntax()
    ecosystem = JvmEcosystem()
    runners = (MavenRunner, GradleRunner)
    hints = SearchHints(
        more_suffixes=(".scala", ".groovy"), source_root="src/main/", unreadable=r"\.jar$", test_marker="@Test"
    )
