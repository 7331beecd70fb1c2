"""Reads PHPUnit's and Composer's settings."""

import json
import posixpath
import re
from contextlib import suppress
from html import unescape

from bot.suites.project import Reader, dig
from bot.syntax.mixed import Splitter

CONFIG_FILES = ("phpunit.xml", "phpunit.dist.xml", "phpunit.xml.dist")  # PHPUnit takes the first that exists.
_PLACE = re.compile(r"<(directory|file)\b([^>]*)>\s*([^<]*?)\s*<")


def phpunit_config(read: Reader) -> str:
    """The configuration without its comments, and without the settings that end a run early."""
    text = next(filter(None, map(read, CONFIG_FILES)), "")
    return re.sub(r"""(?s)<!--.*?-->|\sstopOn\w+\s*=\s*("[^"]*"|'[^']*')""", "", text)


def attribute(name: str, xml: str) -> str:
    found = re.search(rf"""\b{name}\s*=\s*["']([^"']*)""", xml)
    return unescape(found[1]) if found else ""


def suite_patterns(config: str) -> list[str]:
    """Patterns for `fnmatch` that match the files of the configured suites."""
    patterns = []
    for kind, options, place in _PLACE.findall("".join(re.findall(r"(?s)<testsuite\b.*?</testsuite>", config))):
        name = f"*{attribute('suffix', options) or 'Test.php'}" if kind == "directory" else ""
        patterns.append(posixpath.normpath(posixpath.join(unescape(place), name)))
    return patterns


def composer_folders(read: Reader) -> tuple[str, str]:
    """The folders of the installed packages and of their programs."""
    config = None
    with suppress(ValueError):
        config = dig(json.loads(read("composer.json")), "config")
    vendor = posixpath.normpath(str(dig(config, "vendor-dir") or "vendor"))
    programs = str(dig(config, "bin-dir") or "{$vendor-dir}/bin").replace("{$vendor-dir}", vendor)
    return vendor, posixpath.normpath(programs)


def _test_autoloading(manifest: str) -> object:
    return dig(json.loads(manifest or "{}"), "autoload-dev")


def _with_test_autoloading(manifest: str, donor: str) -> str:
    data = json.loads(manifest or "{}")
    if not isinstance(data, dict):
        raise ValueError("composer.json must hold an object.")
    data.pop("autoload-dev", None)
    if autoloading := _test_autoloading(donor):
        data["autoload-dev"] = autoloading
    return json.dumps(data, indent=4) + "\n"


COMPOSER_SPLITTER = Splitter(_test_autoloading, _with_test_autoloading)
