"""A commit's files, read only when they are asked for."""

import configparser
import json
import posixpath
import re
import tomllib
from contextlib import suppress
from functools import cached_property
from typing import Any

from bot.git import Git, joined
from bot.workspace.patch import LINK

_LONGEST = 200_000


class Files:
    def __init__(self, git: Git, tree: str) -> None:
        rows = (row.partition("\t") for row in git.fields("ls-tree", "-r", "-z", tree))
        self._git = git
        self._entries = {path: facts.split()[::2] for facts, _, path in rows if " blob " in facts}
        self._texts: dict[str, str] = {}

    def __contains__(self, path: str) -> bool:
        return path in self._entries

    def find(self, pattern: str) -> list[str]:
        """Return the paths that match as a whole, in any letter case."""
        return list(filter(re.compile(pattern, re.IGNORECASE).fullmatch, self._entries))

    def text(self, path: str) -> str:
        """Return a file's text with plain line ends, or nothing if it is absent. One link is followed."""
        self._load([path])
        if path in self and self._entries[path][0] == LINK:
            path = posixpath.normpath(posixpath.join(posixpath.dirname(path), self._texts[path]))
            self._load([path])
        return self._texts.get(path, "")

    def data(self, path: str, *keys: str) -> Any:
        """Return the value under these keys in a TOML, INI, JSON or YAML file, or None."""
        text = self.text(path)
        return dig(_parsed(path, text), *keys) if text and all(key in text for key in keys) else None

    @cached_property
    def automation(self) -> dict[str, str]:
        """The workflows and git hooks by path, without their comment lines."""
        paths = self.find(
            r"\.github/workflows/[^/]+\.ya?ml|\.pre-commit-config\.ya?ml|\.?lefthook\.ya?ml"
            r"|([^/]+/)?(\.husky|\.?(git-?)?hooks)/(prepare-)?commit-msg(\.\w+)?"
        )
        self._load(paths)
        return {path: re.sub(r"(?m)^[ \t]*#.*", "", self.text(path)) for path in paths}

    def _load(self, paths: list[str]) -> None:
        if not (wanted := [path for path in paths if path in self and path not in self._texts]):
            return
        request = joined((self._entries[path][1] for path in wanted), "\n")
        with self._git.stream("cat-file", "--batch", "--buffer", stdin=request) as output:
            for path in wanted:
                size = output.readline().rpartition(b" ")[2].strip()  # Or `missing`, in a partial clone.
                content = output.read(int(size) + 1)[:-1][:_LONGEST] if size.isdigit() else b""
                encoding = "utf-16" if content.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
                self._texts[path] = re.sub(r"\r\n?", "\n", content.decode(encoding, errors="replace"))


def dig(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _parsed(path: str, text: str) -> Any:
    import yaml

    with suppress(ValueError, RecursionError, configparser.Error, yaml.YAMLError):
        if path.endswith(".toml"):
            return tomllib.loads(text)
        if path.endswith((".ini", ".cfg", ".gitlint")):
            parser = configparser.ConfigParser(interpolation=None, strict=False, allow_no_value=True)
            parser.read_string(text)
            return {name: dict(section) for name, section in parser.items()}
        return json.loads(text) if text.lstrip().startswith("{") else yaml.safe_load(text)
    return None
