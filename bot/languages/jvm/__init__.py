"""Java and Kotlin."""

from bot.languages.hints import SearchHints
from bot.languages.integrity import TreeIntegrity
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

    def package_of(self, path: str) -> str:
        return super().package_of(path).replace("src/test/", "src/main/")


class JvmIntegrity(TreeIntegrity):
    """It asks no tool: the build may choose another JDK than the one on PATH, and the test run compiles the code."""

    def is_doubtful(self, path: str, content: bytes) -> bool:
        return path.endswith(".java") and super().is_doubtful(path, content)


class Jvm:
    name = "jvm"
    suffixes = (".java", ".kt")
    layout = JvmLayout()
    syntax = JavaSyntax()
    integrity = JvmIntegrity(syntax.grammar)
    ecosystem = JvmEcosystem()
    runners = (MavenRunner, GradleRunner)
    hints = SearchHints(
        more_suffixes=(".scala", ".groovy"), source_root="src/main/", unreadable=r"\.jar$", test_marker="@Test"
    )
