"""Maven and Gradle projects."""

import re
from typing import ClassVar
from xml.etree import ElementTree

from bot.languages.ecosystem import INDEX, Declared, Ecosystem, Folder, Installer, SetupAction


def _pom(text: str) -> Declared:
    for element in ElementTree.fromstring(text).iter():
        tag = element.tag.rpartition("}")[2]
        if tag in ("dependency", "plugin", "extension") and element.find("{*}artifactId") is not None:
            group = element.findtext("{*}groupId", "org.apache.maven.plugins").strip()
            yield f"{group}:{element.findtext('{*}artifactId', '').strip()}", ""
        elif tag in ("repository", "pluginRepository"):
            yield INDEX, element.findtext("{*}url", "").strip()


def _gradle(text: str) -> Declared:
    """Read the usual ways to write a dependency. A build script is a program, so there may be others."""
    code = re.sub(r"(?m)^[ \t]*//.*", "", text)
    for pattern in (
        r"""["']([A-Za-z][\w.-]*):([A-Za-z][\w.-]*)(?::[^"'\s]*)?["']""",
        r"""group\s*[:=]\s*["']([\w.-]+)["']\s*,\s*name\s*[:=]\s*["']([\w.-]+)["']""",
    ):
        yield from ((f"{group}:{name}", "") for group, name in re.findall(pattern, code))


class JvmInstaller(Installer):
    """Installs by running the tests, because both tools download some of what tests need only then."""

    action = SetupAction(
        "actions/setup-java", "dded0888837ed1f317902acf8a20df0ad188d165", "v5.0.0", "setup-(java|graalvm)"
    )

    def action_inputs(self, folder: Folder) -> dict[str, str]:
        return {"distribution": "temurin", "java-version": "21"}


class MavenInstaller(JvmInstaller):
    name = "maven"
    files = ("pom.xml",)

    def commands(self, folder: Folder, test_command: str) -> list[str]:
        return [f"{'./mvnw' if folder.first('mvnw') else 'mvn'} --batch-mode --fail-never test"]


class GradleInstaller(JvmInstaller):
    name = "gradle"
    files = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")

    def commands(self, folder: Folder, test_command: str) -> list[str]:
        return [f"{'./gradlew' if folder.first('gradlew') else 'gradle'} --no-daemon --continue test || true"]


class JvmEcosystem(Ecosystem):
    name = "Maven"
    download_commands: ClassVar = {"mvn": ("dependency:*",)}
    dependency_readers: ClassVar = {r"pom\.xml": _pom, r"build\.gradle(\.kts)?|[^/]*\.versions\.toml": _gradle}
    installers = (MavenInstaller(), GradleInstaller())
