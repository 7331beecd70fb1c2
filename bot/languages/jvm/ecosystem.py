"""Maven and Gradle projects."""

import re
from typing import ClassVar
from xml.etree import ElementTree

from bot.languages.ecosystem import INDEX, Declared, Ecosystem
from bot.languages.jvm.installer import GradleInstaller, MavenInstaller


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


class JvmEcosystem(Ecosystem):
    name = "Maven"
    download_commands: ClassVar = {"mvn": ("dependency:*",)}
    dependency_readers: ClassVar = {r"pom\.xml": _pom, r"build\.gradle(\.kts)?|[^/]*\.versions\.toml": _gradle}
    installers = (MavenInstaller(), GradleInstaller())
