"""Tells where a project wants a change recorded, and in what form."""

import posixpath
import re
from collections import Counter
from typing import Any

from bot.conventions.documents import guides, pull_template
from bot.conventions.files import Files, dig, listed
from bot.conventions.prose import mentions, passages
from bot.core.text import one_line, short_digest

_FOLDER = (
    r"(?!(.*/)?(tests?|fixtures|vendor|src|app|content)/)([^/]+/){0,3}"
    r"(\.?change(log|s)(\.d|s)?|news(\.d|fragments)?|upcoming_changes|unreleased)(/(unreleased|next|fragments))?"
)
_NO_FRAGMENT = re.compile(
    r"(?i)[._]|readme|template|index\.|config\.|v?\d+\.(\d+|x)\b|.*\.(j2|jinja2?|ini|json|py|js|ts|go|rb|html)$"
)
_LOG = r"(docs?/)?(change[-_]?log|changes|history|news|release[-_]?notes)(\.(md|rst|txt|adoc))?"
_UNRELEASED = re.compile(
    r"(?im)^[#=\[(*_` ]*((version |release )?v?\d[\w.]*[^\w\n]+|(master|main)[^\w\n]+)?"
    r"(unreleased|upcoming|pending|in development|not yet released|next( release| version)?|TBD|dev\d*)\b"
    r"[^.\n]{0,20}(\(.*\)|<.*>`_+)?$"
)
_ASKED = re.compile(r"(?i)\b(add|updat)\w* [^.,]{0,40}\b(change ?log|(changes|history|news)\.(md|rst))")
_TOWNCRIER_TYPES = ("feature", "bugfix", "doc", "removal", "misc")


def changelog_advice(files: Files, issue: int | None) -> str:
    for read in (_towncrier, _changesets, _changie, _reno, _scriv, _folder, _one_log):
        if advice := read(files, issue):
            return advice
    return ""


def _towncrier(files: Files, issue: int | None) -> str:
    configs = (files.data(path, "tool", "towncrier") for path in ("towncrier.toml", "pyproject.toml"))
    if (config := next((each for each in configs if isinstance(each, dict)), None)) is None:
        return ""
    beside_code = posixpath.join(*(str(config.get(key, "")) for key in ("package_dir", "package")), "newsfragments")
    folder = posixpath.normpath(str(config.get("directory") or beside_code))
    tables = config.get("fragment")
    types = [dig(each, "directory") or str(dig(each, "name")).lower() for each in listed(config.get("type"))]
    types = types or list(tables if isinstance(tables, dict) else _TOWNCRIER_TYPES)
    suffixes = Counter(posixpath.splitext(path)[1] for path in _fragments(files, folder))
    default = ".md" if str(config.get("filename")).endswith(".md") else ".rst"
    suffix = suffixes.most_common(1)[0][0] if suffixes else default
    name = f"{issue or '+SLUG'}.TYPE{suffix if suffix in ('.md', '.rst', '.txt') else ''}"
    return _new_file(files, folder, name, f"TYPE is one of {_names(types)}. It holds a sentence for users.")


def _changesets(files: Files, issue: int | None) -> str:
    if ".changeset/config.json" not in files:
        return ""
    is_one = not files.find(r"(packages|apps|libs)/.+/package\.json")
    package = (is_one and files.data("package.json", "name")) or "NAME OF THE CHANGED PACKAGE"
    form = f'It holds:\n---\n"{package}": patch\n---\n\nA sentence for users.\nA feature is `minor`.'
    return _new_file(files, ".changeset", f"{_slug(issue)}.md", form)


def _changie(files: Files, issue: int | None) -> str:
    if not (paths := files.find(r"\.changie\.ya?ml")):
        return ""
    config = files.data(paths[0])
    folder = f"{dig(config, 'changesDir') or '.changes'}/{dig(config, 'unreleasedDir') or 'unreleased'}"
    kinds = [dig(each, "key") or dig(each, "label") for each in listed(dig(config, "kinds"))]
    form = f"It is YAML with `kind` (one of {_names(kinds)}), `body` and `time` (RFC 3339)"
    if components := listed(dig(config, "components")):
        form += f", `component` (one of {_names(components)})"
    if custom := [dig(each, "key") for each in listed(dig(config, "custom"))]:
        form += f", and under `custom` a string for each of {_names(custom)}"
    return _new_file(files, folder, f"KIND-{_slug(issue)}.yaml", f"{form}.")


def _reno(files: Files, issue: int | None) -> str:
    if not files.find(r"releasenotes/(notes/.+|config\.yaml)|reno\.yaml"):
        return ""
    form = "It is YAML: a list of sentences under `fixes`, `features` or `upgrade`."
    return _new_file(
        files, "releasenotes/notes", f"SLUG-{short_digest(str(issue)) if issue else '16_HEX_DIGITS'}.yaml", form
    )


def _scriv(files: Files, issue: int | None) -> str:
    places = [
        ("pyproject.toml", "tool", "scriv"),
        *((path, "scriv") for path in ("setup.cfg", "tox.ini", "changelog.d/scriv.ini")),
    ]
    if (config := next((each for place in places if isinstance(each := files.data(*place), dict)), None)) is None:
        return ""
    categories = config.get("categories", "Removed, Added, Changed, Deprecated, Fixed, Security")
    names = _names(listed(categories) or re.split(r"\s*[,\n]\s*", str(categories)))
    form = f"It holds a list item{f' under a heading, one of {names}' if names else ''}."
    folder = str(config.get("fragment_directory", "changelog.d"))
    return _new_file(files, folder, f"{_slug(issue)}.{config.get('format', 'rst')}", form)


def _folder(files: Files, issue: int | None) -> str:
    folders = Counter(map(posixpath.dirname, files.find(rf"{_FOLDER}/[^/]+")))
    for folder, _ in folders.most_common(3):
        names = [posixpath.basename(path) for path in _fragments(files, folder)]
        readme = files.find(rf"{re.escape(folder)}/readme[^/]*")
        if names or readme or folder.endswith((".d", "fragments", "unreleased")):
            is_numbered = issue and any(re.match(r"\d+[._-]", name) for name in names)
            form = f"Its name starts with {issue}, the issue's number." if is_numbered else ""
            form += f" Others are {_names(names[:: len(names) // 3 or 1][:3])}." if names else ""
            form += f" {readme[0]} says: {one_line(files.text(readme[0]), 700)}" if readme else ""
            return _new_file(files, folder, "", form.strip())
    return ""


def _one_log(files: Files, issue: int | None) -> str:
    number = f", with the issue's number ({issue}) if they have one" if issue else ""
    paths = sorted(files.find(_LOG), key=len)[:3]
    for path in paths:
        if found := _UNRELEASED.search(text := files.text(path), 0, 3000):
            start = text.count("\n", 0, found.start())
            shown = "\n".join(line[:200] for line in text.split("\n")[start : start + 12]).rstrip()
            advice = f"Add an entry to the unreleased section of {path}, like the others{number}."
            return f"{advice} From line {start + 1}:\n{shown}"
    said = (each for text in (pull_template(files), *map(files.text, guides(files))) for each in passages(text))
    of_patches = (
        each for each in said if "releas" not in f"{each.heading} {each.text}".lower().replace("unreleas", "")
    )
    if paths and any(not is_refused for _, is_refused in mentions(of_patches, _ASKED)):
        return f"Start an unreleased section at the top of {paths[0]}. Add an entry like the others{number}."
    return ""


def _new_file(files: Files, folder: str, name: str, form: str) -> str:
    advice = f"Record the change in a new file, {f'{folder}/{name}' if name else f'in {folder}/'}. {form}".rstrip()
    paths = _fragments(files, folder)
    if neighbours := [path for path in paths if re.search("(?i)fix|bug", posixpath.basename(path))] or paths:
        advice += f"\nFor a pattern, {neighbours[-1]} holds:\n{files.text(neighbours[-1]).strip()[:400]}"
    return advice


def _fragments(files: Files, folder: str) -> list[str]:
    return [
        path for path in files.find(rf"{re.escape(folder)}/[^/]+") if not _NO_FRAGMENT.match(posixpath.basename(path))
    ]


def _slug(issue: int | None) -> str:
    return f"issue-{issue}" if issue else "SLUG"


def _names(names: list[Any]) -> str:
    return ", ".join(each for each in names[:20] if each and isinstance(each, str))
