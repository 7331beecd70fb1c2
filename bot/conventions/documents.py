"""Finds the pull request template, the contributing guide and the policy on AI."""

import posixpath
import re

from bot.conventions.files import Files

_PLACES = r"(\.github/|docs/)?"
_PROSE = r"(\.(md|markdown|mdx|rst|txt|adoc))?"
_DOCS = r"(\.github/|docs?/((?!(?!en/)[a-z]{2}([-_][a-z]+)?/)[^/]+/){0,4})?"  # Not their translations.
_GUIDE = rf"{_DOCS}(contribut(ing|e|ion[-_]guide(lines)?)(/(index|readme))?|hacking){_PROSE}"
_POLICY = rf"{_DOCS}((gen(erative)?[-_]?)?ai|llms?)(([-_]\w+){{0,3}}[-_]?(policy|guidelines|usage|disclosure)){_PROSE}"
_FOR_AGENTS = r"(ai|agents|claude)\.md|\.github/copilot-instructions\.md"
_FILE_NAME = re.compile(r"[\w./-]+\.(?:md|rst|txt|adoc|html)\b|://[\w./-]+")
_ABOUT_CONTRIBUTING = re.compile(r"contribut|develop|hacking|guide|style|convention|pull|commit|patch", re.IGNORECASE)
_FRONT_MATTER = re.compile(r"\A---\n(?:(?:[\w-]+:| ).*\n)+---\n")
_STUB = 1200  # A guide this short may only point to the real one.


def pull_template(files: Files) -> str:
    """Of a folder of templates, take the default one, or else the one for bug fixes."""
    named = files.find(rf"{_PLACES}pull[-_]request[-_]template{_PROSE}")
    single = sorted(named, key=lambda path: ("-" in path, _as_github_looks(path)))  # The documented spelling first.
    several = files.find(rf"{_PLACES}pull[-_]request[-_]template/(?!readme)[^/]+\.(md|txt)")
    text = files.text(single[0]) if single else ""
    if several and (not text.strip() or "template=" in text):  # It may be only a menu of the others.
        likely = (r"default|general|standard|template", "bug|fix", "code|feature|change")
        names = {path: posixpath.basename(path).lower() for path in several}
        chosen = [path for words in likely for path in several if re.search(words, names[path])]
        is_menu = not re.search(r"(?m)^#|\[ \]", text)
        if is_menu and (chosen or len(several) == 1):
            text = files.text((chosen or several)[0])
    return _FRONT_MATTER.sub("", text).strip("\n").rstrip()


def guides(files: Files) -> list[str]:
    """Return the guide's path and, if it is a stub, the paths of what it points to."""
    found = sorted(files.find(_GUIDE), key=_as_github_looks)
    if not found or len(text := files.text(found[0])) > _STUB:
        return found[:1]
    pointed = [path for name in _FILE_NAME.findall(text) for path in _named(files, name, found[0])]
    by_text = {files.text(path): path for path in reversed([found[0], *pointed, *found[1:]][:4])}
    return list(reversed(by_text.values()))


def policies(files: Files) -> list[str]:
    """Return the paths of the policy on AI, and of instructions to agents."""
    return [*sorted(files.find(_POLICY), key=_as_github_looks)[:2], *files.find(_FOR_AGENTS)]


def _named(files: Files, name: str, source: str) -> list[str]:
    """Return the file that a relative path, or the address of a published page, stands for."""
    stem = re.sub(r"\.\w+$", "", posixpath.basename(name.rstrip("/.")))
    if not _ABOUT_CONTRIBUTING.search(stem if name.startswith(":") else name):
        return []
    beside = posixpath.normpath(posixpath.join(posixpath.dirname(source), name))
    exact = [path for path in (beside, name.lstrip("/")) if path in files]
    return (exact or sorted(files.find(rf"{_DOCS}{re.escape(stem)}{_PROSE}"), key=lambda path: path == source))[:1]


def _as_github_looks(path: str) -> tuple[bool, int, str]:
    return not path.lower().startswith(".github/"), path.count("/"), path
