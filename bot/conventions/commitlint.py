"""Reads commitlint's rules. A configuration in JavaScript is searched for literal values, and never run."""

import re
from typing import NamedTuple

from bot.conventions.files import Files, dig, listed
from bot.conventions.style import TYPES

_CONFIG = r"(\.config/|\.github/)?(\.?commitlintrc(\.\w+)?|\.?commitlint\.config\.\w+)"
_COMMENT = re.compile(r"""("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')|//.*|/\*(?s:.*?)\*/""")
_RULE = re.compile(
    r"""["']([a-z-]+)["']\s*:\s*\[\s*([\w.]+)\s*(?:,\s*["'](always|never)["']\s*)?"""
    r"""(?:,\s*(\[[^\]]*\]|"[^"]*"|'[^']*'|\w+))?"""
)


class Rule(NamedTuple):
    always: bool
    values: tuple[str, ...] = ()


_CONVENTIONAL = {
    "type-enum": Rule(True, TYPES),
    "subject-case": Rule(False, ("sentence-case",)),
    "subject-full-stop": Rule(False),
    "header-max-length": Rule(True, ("100",)),
    "body-max-line-length": Rule(True, ("100",)),
}
_ANGULAR = _CONVENTIONAL | {
    "type-enum": Rule(True, tuple(each for each in TYPES if each != "chore")),
    "header-max-length": Rule(True, ("72",)),
}


def commitlint_rules(files: Files) -> dict[str, Rule] | None:
    """Return the rules that are in force, or None if the project does not use commitlint."""
    path = next(iter(files.find(_CONFIG)), "")
    data = files.data(path) if not path.endswith(("js", "ts")) else None
    data = data or (None if path else files.data("package.json", "commitlint"))
    if not (path or data):
        return dict(_CONVENTIONAL) if any("commitlint" in text for text in files.automation.values()) else None
    if isinstance(data, dict):
        presets, own = str(data.get("extends", "")), _from_data(dig(data, "rules"))
    else:
        script = _COMMENT.sub(lambda found: found[1] or "", files.text(path))
        presets, own = script if re.search("extends|conventional", script) else "", _from_script(script)
    is_other = not presets or ("conventional" not in presets and re.search("gitmoji|jira", presets))
    inherited = {} if is_other else _ANGULAR if "config-angular" in presets else _CONVENTIONAL
    return {name: rule for name, rule in {**inherited, **own}.items() if rule}


def _from_data(rules: object) -> dict[str, Rule | None]:
    found: dict[str, Rule | None] = {}
    for name, rule in rules.items() if isinstance(rules, dict) else ():
        level, when, value, *_ = [*listed(rule), None, None, None]
        values = tuple(str(each) for each in listed(value) or [value] if isinstance(each, str | int))
        found[name] = Rule(when != "never", values) if level else None
    return found


def _from_script(script: str) -> dict[str, Rule | None]:
    found: dict[str, Rule | None] = {}
    for name, level, when, value in _RULE.findall(script):
        constant = value.isidentifier() and re.search(rf"\b{value}\s*=\s*(\[[^\]]*\]|\d+)", script)
        literal = constant[1] if constant else value
        values = (literal,) if literal.isdigit() else tuple(re.findall(r"""["']([^"']+)["']""", literal))
        found[name] = None if re.search(r"(?i)^0|disabled|off", level) else Rule(when != "never", values)
    return found
