"""Installs Maven and Gradle projects, through their wrapper if they have one.

Both download some of what tests need only as they start them, so they are asked to run a test that is not there.
"""

from bot.languages.installer import Installer, InstallMethod, SetupAction, upwards, version_file
from bot.suites.project import Project

_DISTRIBUTION = {"distribution": "temurin"}
_NO_GRADLE_TESTS = """\
cat > "$HOME/no-tests.gradle" <<'END'
allprojects { tasks.withType(Test) { filter { includeTestsMatching 'NoSuchTest'; failOnNoMatchingTests = false } } }
END"""


class JvmInstaller(Installer):
    toolchain, programs = "Java", ("java",)
    action = SetupAction(
        "actions/setup-java",
        "dded0888837ed1f317902acf8a20df0ad188d165",
        "v5.0.0",
        "java-version",
        required_inputs=_DISTRIBUTION,
    )
    missing_dependency = r"offline mode|No cached version"
    wrong_toolchain = (
        r"invalid (target|source) release|release version \d+ not supported|Unsupported class file major version"
        r"|Cannot find a Java installation|requires JVM \d+"
    )
    wrapper: str
    program: str

    def root(self, suite: Project) -> Project | None:
        """A module is built from the folder that has the wrapper."""
        return next((above for above in upwards(suite) if above.has(self.wrapper)), None) or super().root(suite)

    def calls(self, project: Project) -> list[str]:
        """The tool on PATH is only for a wrapper that cannot download its own."""
        return [f"sh ./{self.wrapper}"] * project.has(self.wrapper) + [self.program]

    def action_inputs(self, project: Project) -> dict[str, str]:
        file = version_file(project, ".java-version")
        return _DISTRIBUTION | ({"java-version-file": file} if file else {"java-version": "21"})


class MavenInstaller(JvmInstaller):
    name, program, wrapper = "maven", "mvn", "mvnw"
    files = ("pom.xml",)
    test_commands = r"\bmvnw?\b"

    def methods(self, project: Project) -> list[InstallMethod]:
        options = "'-Dtest=*#noSuchTest' -DfailIfNoTests=false -Dsurefire.failIfNoSpecifiedTests=false"
        # These files tie each download to a mirror, which the test runs are not told of.
        untie = "{ find ~/.m2 -name _remote.repositories -delete 2>/dev/null || true; }"
        arguments = f"--batch-mode test {options} -Dmaven.compiler.failOnError=false && {untie}"
        return [InstallMethod(f"{call} {arguments}") for call in self.calls(project)]


class GradleInstaller(JvmInstaller):
    name, program, wrapper = "gradle", "gradle", "gradlew"
    files = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")
    test_commands = r"\bgradlew?\b"

    def methods(self, project: Project) -> list[InstallMethod]:
        arguments = "--no-daemon --continue --init-script ~/no-tests.gradle test"
        return [InstallMethod(f"{call} {arguments}", preamble=_NO_GRADLE_TESTS) for call in self.calls(project)]
