"""Projects that use Composer."""

import json
from typing import ClassVar

from bot.languages.ecosystem import INDEX, Declared, Ecosystem, values_at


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


class PhpEcosystem(Ecosystem):
    name = "Composer"
    project_files = ("composer.json",)
    locks = ("composer.lock",)
    setup_files = ("composer.json", "composer.lock")
    starter_tools = ("phpunit/phpunit",)
    download_commands: ClassVar = {"composer": ("install", "require", "update")}
    interpreter = "php"
    dependency_readers: ClassVar = {r"composer\.json": _packages}
