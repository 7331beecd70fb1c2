"""The services that a CI job starts from the project's Compose file."""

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
                    services[name] = _container(declared[name])
    return services


def _declared(checkout: Path, files: list[str]) -> dict[str, dict[str, object]]:
    """Each service's keys, from all files. Variables come from `.env` as committed, since a local one holds secrets."""
    committed = (read_committed(checkout, "HEAD", ".env") or b"").decode("utf-8-sig", "replace")
    values = dict(re.findall(r"""(?m)^(\w+)=["']?([^"'\r\n]*)""", committed))
    services: dict[str, dict[str, object]] = {}
    for file in files:
        text = _VARIABLE.sub(lambda found: values.get(found[1]) or found[2] or "", read_text(checkout, file, MAX_BYTES))
        with suppress(yaml.YAMLError, RecursionError, ValueError):
            listed = dig(yaml.load(text, yaml.BaseLoader), "services")
            for name, keys in listed.items() if isinstance(listed, dict) else ():
                services.setdefault(name, {}).update(keys if isinstance(keys, dict) else {})
    return services


def _container(keys: dict[str, object]) -> JobContainer:
    given, ports = keys.get("environment"), keys.get("ports")
    pairs = [str(entry).partition("=")[::2] for entry in given] if isinstance(given, list) else []
    env = {name: str(value) for name, value in (given.items() if isinstance(given, dict) else pairs)}
    published = tuple(port for port in ports if isinstance(port, str)) if isinstance(ports, list) else ()
    return JobContainer(image=str(keys["image"]), env=env, ports=published)
