"""Adds the rules of a project's commit linters to its style. They count for more than its history."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from bot.conventions.commitlint import Rule, commitlint_rules
from bot.conventions.files import Files, dig, listed
from bot.conventions.prose import Passage, mentions
from bot.conventions.style import TYPES, Case, Style

_CONVENTIONAL = re.compile(r"(?i)conventional[- ]?commit|(semantic|angular) commit")
_CHECKS_TITLES = re.compile(
    r"(?i)uses:.*(semantic-(pull-request|pr\b)|conventional-(commit|pr\b|pr-|release-labels)|pr-conventional|cocogitto)"
)
_COMMITIZEN = {
    **dict.fromkeys(("pyproject.toml", ".cz.toml", "cz.toml"), ("tool", "commitizen")),
    **{f"{dot}cz.{suffix}": ("commitizen",) for dot in (".", "") for suffix in ("json", "yaml")},
}


def with_linters(style: Style, files: Files, said: Sequence[Passage]) -> Style:
    stances = [refused for _, refused in mentions(said, _CONVENTIONAL)]
    is_told = bool(stances) and not any(stances)
    rules = [*_commitizen(files), *_gitlint(files), *_hook(files), *_title_checks(files), commitlint_rules(files) or {}]
    allowed = [each["type-enum"].values or TYPES for each in rules if each.get("type-enum", Rule(False)).always]
    is_typed = allowed or is_told or any(each.get("type-empty") == Rule(False) for each in rules)
    if is_typed and not style.types:
        style = Style(types=TYPES, full_stop=False)
    if allowed:
        common = tuple(name for name in allowed[-1] if all(name in each for each in allowed))
        style = replace(style, types=common or allowed[-1])
    for name, rule in (item for each in rules for item in each.items()):
        style = _with_rule(style, name, rule)
    return style


def _with_rule(style: Style, name: str, rule: Rule) -> Style:
    """Every linter's rules come here under commitlint's names."""
    number = int(rule.values[0]) if rule.values and re.fullmatch("[1-9][0-9]{1,3}", rule.values[0]) else None
    match name:
        case "scope-enum" if rule.always:
            return replace(style, scopes=rule.values)
        case "scope-empty":
            return replace(style, scope="forbidden" if rule.always else "required")
        case "subject-case":
            return replace(style, case=_case(rule) or style.case)
        case "subject-full-stop" | "header-full-stop":
            return replace(style, full_stop=rule.always)
        case "header-max-length" | "subject-max-length" if number:
            return replace(style, title_length=min(style.title_length, number + 5 * name.startswith("subject")))
        case "body-max-line-length" | "footer-max-line-length" if number:
            return replace(style, line_length=min(style.line_length or number, number))
    return style


def _case(rule: Rule) -> Case:
    cases = {each.replace("-", "").removesuffix("case") for each in rule.values}
    if rule.always:
        return "upper" if "sentence" in cases else "all lower" if "lower" in cases else ""
    return "never upper" if "sentence" in cases else "upper" if "lower" in cases else ""


def _commitizen(files: Files) -> Iterator[dict[str, Rule]]:
    for path, keys in _COMMITIZEN.items():
        if isinstance(config := files.data(path, *keys), dict):
            rules = {"header-max-length": Rule(True, _words(config.get("message_length_limit")))}
            if "conventional" in str(config.get("name", "conventional")):
                rules["type-enum"] = Rule(True)
            yield rules | _from_pattern(dig(config, "customize", "schema_pattern"))
    adapter = files.text(".czrc") + str(files.data("package.json", "config", "commitizen"))
    if "conventional" in adapter or "cog.toml" in files:
        yield {"type-empty": Rule(False)}


def _gitlint(files: Files) -> Iterator[dict[str, Rule]]:
    if ".gitlint" not in files and not any("gitlint" in text for text in files.automation.values()):
        return
    config = files.data(".gitlint")
    ignored, contrib = (set(_words(dig(config, "general", key))) for key in ("ignore", "contrib"))

    def option(names: tuple[str, str], key: str, default: str = "") -> Any:
        return "" if ignored & set(names) else dig(config, names[0], key) or dig(config, names[1], key) or default

    rules = {
        "header-max-length": Rule(True, _words(option(("title-max-length", "T1"), "line-length", "72"))),
        "body-max-line-length": Rule(True, _words(option(("body-max-line-length", "B1"), "line-length", "80"))),
    }
    if not ignored & {"title-trailing-punctuation", "T3"}:
        rules["header-full-stop"] = Rule(False)
    if contrib & set(names := ("contrib-title-conventional-commits", "CT1")):
        rules["type-enum"] = Rule(True, _words(option(names, "types")))
    yield rules | _from_pattern(option(("title-match-regex", "T7"), "regex"))


def _hook(files: Files) -> Iterator[dict[str, Rule]]:
    path = ".pre-commit-config.yaml"
    if not re.search("conventional-pre-commit|commitizen", files.automation.get(path, "")):
        return
    for hook in (hook for repo in listed(files.data(path, "repos")) for hook in listed(dig(repo, "hooks"))):
        if dig(hook, "id") == "commitizen":
            yield {"type-empty": Rule(False)} if not any(_commitizen(files)) else {}
        elif dig(hook, "id") == "conventional-pre-commit":
            arguments = " ".join(each for each in listed(hook.get("args")) if isinstance(each, str))
            scopes = re.search(r"--scopes[ =](\S+)", arguments)
            types = _words(re.sub(r"--scopes[ =]\S+|--\S+", "", arguments))
            types = tuple(dict.fromkeys(["fix", "feat", *types])) if types else ()
            yield _conventional(types, _words(scopes and scopes[1]), "--force-scope" in arguments)


def _title_checks(files: Files) -> Iterator[dict[str, Rule]]:
    """The Semantic Pull Requests app, and actions that check a pull request's title."""
    for path in files.find(r"\.github/semantic\.ya?ml"):
        if files.data(path, "enabled") is not False:
            yield _conventional(_words(files.data(path, "types")), _words(files.data(path, "scopes")), False)
    for path in (path for path, text in files.automation.items() if _CHECKS_TITLES.search(text)):
        jobs = files.data(path, "jobs")
        steps = [
            step for job in (jobs.values() if isinstance(jobs, dict) else ()) for step in listed(dig(job, "steps"))
        ]
        for step in (step for step in steps if _CHECKS_TITLES.search(f"uses: {dig(step, 'uses')}")):
            types, scopes, needed, pattern = (
                dig(step, "with", key) for key in ("types", "scopes", "requireScope", "subjectPattern")
            )
            rules = _conventional(
                _words(types or dig(step, "with", "task_types")), _words(scopes), needed in (True, "true")
            )
            if start := re.match(r"\^?\(?(\(\?!\[A-Z\]|\[a-z|\[\^A-Z)|\^\(?\[A-Z\]", str(pattern)):
                rules["subject-case"] = Rule(not start[1], ("sentence-case",))
            yield rules


def _conventional(types: tuple[str, ...], scopes: tuple[str, ...], needs_scope: bool) -> dict[str, Rule]:
    rules = {"type-enum": Rule(True, types)} | ({"scope-enum": Rule(True, scopes)} if scopes else {})
    return rules | ({"scope-empty": Rule(False)} if needs_scope else {})


def _from_pattern(pattern: object) -> dict[str, Rule]:
    """Take the types from a pattern such as `^(fix|feat): .+`."""
    found = re.match(r"(?:\(\?s\))?\^?\(+(?:\?:)?(\w+(?:\|\w+)+)\).*:", pattern) if isinstance(pattern, str) else None
    return {"type-enum": Rule(True, tuple(found[1].split("|")))} if found else {}


def _words(value: object) -> tuple[str, ...]:
    """Return the plain names in a list, or in text that lists them. Patterns among them are passed over."""
    text = " ".join(str(each) for each in listed(value) or [value] if isinstance(each, str | int))
    return tuple(each for each in re.split(r"[\s,\"'\[\]]+", text) if re.fullmatch(r"[\w@][\w./@-]*", each))
