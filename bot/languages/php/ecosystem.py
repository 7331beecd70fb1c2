"""Projects that use Composer."""

import json
from shlex import quote
from typing import ClassVar

from bot.languages.ecosystem import INDEX, Declared, Ecosystem, values_at
from bot.languages.installer import Installer, InstallMethod, Missing, SetupAction
from bot.languages.php.config import composer_folders
from bot.suites.project import Project


def _packages(text: str) -> Declared:
    """A name with no vendor, such as `php` or `ext-json`, is a part of the platform."""
    manifest = json.loads(text)
    for section in ("require", "require-dev"):
        yield from ((name, "") for name in manifest.get(section) or () if "/" in name)
    listed = manifest.get("repositories") or []
    for repository in listed.values() if isinstance(listed, dict) else listed:
        if values_at(repository, "type") != ["path"]:
            urls = [*values_at(repository, "url"), *values_at(repository, "package", "*", "url")]
            yield from ((INDEX, str(url)) for url in urls)


class ComposerInstaller(Installer):
    name = "composer"
    files = ("composer.json",)
    toolchain, programs = "PHP and Composer", ("php", "composer")
    action = SetupAction("shivammathur/setup-php", "v2", "", "php-version")
    missing_dependency = r"(Class|Interface|Trait) \S+ not found|[Uu]ndefined (function|constant)|autoload\.php"
    wrong_toolchain = r"your php version|PHP extension \S+ .*is missing|requires ext-"
    test_commands = r"phpunit|\bcomposer (run\S* )?test"

    def methods(self, project: Project) -> list[InstallMethod]:
        options = "--no-interaction --no-progress"
        return [InstallMethod(f"composer install {options}", f"composer update {options}")]

    def probe(self, project: Project) -> str | Missing:
        if '"require' not in project.read("composer.json"):
            return Missing.NOTHING
        return f"[ -f {quote(composer_folders(project.read)[0])}/autoload.php ] || exit {Missing.FOR_TESTS:d}"


class PhpEcosystem(Ecosystem):
    name = "Composer"
    project_files = ("composer.json",)
    locks = ("composer.lock",)
    setup_files = ("composer.json", "composer.lock")
    starter_tools = ("phpunit/phpunit",)
    download_commands: ClassVar = {"composer": ("install", "require", "update")}
    interpreter = "php"
    dependency_readers: ClassVar = {r"composer\.json": _packages}
    installers = (ComposerInstaller(),)
