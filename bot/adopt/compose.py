"""The services that a CI job starts from the project's Compose file."""

import posixpath
import re
from contextlib import suppress
from pathlib import Path

import yaml

from bot.adopt.ci import JobContainer
from bot.core import shell
from bot.languages.ecosystem import MAX_BYTES
from bot.suites.execution import read_text
from bot.suites.project import dig
from bot.workspace import read_committed

_USUAL_FILES = [
    f"{stem}{part}.{end}"
    for part in ("", ".override")
    for stem in ("docker-compose", "compose")
    for end in ("yml", "yaml")
]
_VARIABLE = re.compile(r"\$\{(\w+)(?::?-([^}]*)|:?\?[^}]*)?\}")


def compose_services(checkout: Path, scripts: str) -> dict[str, JobContainer]:
    """Those with a ready image. The project's own containers, which must be built, are left out."""
    services = {}
    for words in shell.steps(scripts):
        if "up" in words and any(word.endswith("compose") for word in words[:3]):
            files = [words[index + 1] for index, word in enumerate(words[:-1]) if word in ("-f", "--file")]
            declared = _declared(checkout, files or _USUAL_FILES)
            for name in [word for word in words[words.index("up") :] if word in declared] or declared:
                if "image" in declared[name] and "build" not in declared[name]:
                    services[name] = _container(checkout, declared[name])
    return services


def _declared(checkout: Path, files: list[str]) -> dict[str, dict[str, object]]:
    """Each service's keys, from all files."""
    values = _variables(checkout, ".env")
    services: dict[str, dict[str, object]] = {}
    for file in files:
        text = _VARIABLE.sub(lambda found: values.get(found[1]) or found[2] or "", read_text(checkout, file, MAX_BYTES))
        with suppress(yaml.YAMLError, RecursionError, ValueError):
            listed = dig(yaml.load(text, yaml.BaseLoader), "services")
            for name, keys in listed.items() if isinstance(listed, dict) else ():
                services.setdefault(name, {}).update(keys if isinstance(keys, dict) else {})
    return services


def _variables(checkout: Path, file: str) -> dict[str, str]:
    """From the file as it is committed, since a local one holds secrets."""
    text = (read_committed(checkout, "HEAD", posixpath.normpath(file)) or b"").decode("utf-8-sig", "replace")
    return dict(re.findall(r"""(?m)^(\w+)=["']?([^"'\r\n]*)""", text))


def _container(checkout: Path, keys: dict[str, object]) -> JobContainer:
    given = keys.get("environment")
    pairs = [pair for file in _items(keys.get("env_file")) for pair in _variables(checkout, str(file)).items()]
    pairs += given.items() if isinstance(given, dict) else (str(entry).partition("=")[::2] for entry in _items(given))
    ports = (
        f"{port.get('published', 0)}:{port.get('target')}" if isinstance(port, dict) else str(port)
        for port in _items(keys.get("ports"))
    )
    return JobContainer(image=str(keys["image"]), env={name: str(value) for name, value in pairs}, ports=tuple(ports))


def _items(value: object) -> list[object]:
    return value if isinstance(value, list) else [value] if value else []
