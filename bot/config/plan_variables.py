"""Filling a plan template's `{{ variables }}` in. A value stays text, in a command too."""

import re
import shlex
from collections.abc import Mapping
from typing import Any

from bot.core.errors import SetupError

_PLACEHOLDER = re.compile(r"(?<!\$)\{\{ *([A-Za-z_][\w-]*) *\}\}")
_CLOSED = re.compile(r"""(?:\\.|'[^']*'|"(?:\\.|[^"\\])*"|[^'"\\])*+""", re.DOTALL)
_OWN_QUOTING = re.compile(r"\$[({'\[]|`|<<|#|\(\(|[\\$]$")


def fill_in(plan: dict[str, Any], given: Mapping[str, str], source: str) -> dict[str, Any]:
    """A plan that declares no variable and is given none is no template, and stays as it is."""
    if "variables" not in plan and not given:
        return plan
    defaults = plan.get("variables") or {}
    if not isinstance(defaults, dict) or any(isinstance(each, dict | list) for each in defaults.values()):
        raise SetupError(f"{source}: `variables` must hold `name: default` lines.")
    values = {name.lower(): str(value) for name, value in [*defaults.items(), *given.items()] if value is not None}
    used = set()

    def filled(part: Any, key: str) -> Any:
        def value(match: re.Match[str]) -> str:
            name = match[1].lower()
            if name in values:
                used.add(name)
                return _as_word(values[name], part[: match.start()], source) if key == "command" else values[name]
            if key == "content":  # The file may be a template itself.
                return match[0]
            raise SetupError(f"{source} needs a value for `{match[1]}`. Give --var {match[1]}=…, or a default.")

        if isinstance(part, dict):
            return {name: filled(each, name.lower()) for name, each in part.items()}
        if isinstance(part, list):
            return [filled(each, key) for each in part]
        return _PLACEHOLDER.sub(value, part) if isinstance(part, str) else part

    result: dict[str, Any] = filled(plan | {"variables": None}, "")
    if unused := [name for name in given if name.lower() not in used]:
        raise SetupError(f"{source} has no variable `{unused[0]}`. It uses: {', '.join(sorted(used)) or 'none'}.")
    return result


def _as_word(value: str, before: str, source: str) -> str:
    """Quoted for the place in the command that follows `before`."""
    quoted = shlex.quote(value)
    if quoted == value:
        return value
    if _OWN_QUOTING.search(before):
        raise SetupError(
            f"{source}: the value {value!r} cannot be quoted safely at its place in a command. "
            "Start the command with `name={{ name }};`, and use the shell's `$name` there."
        )
    open_quote = _CLOSED.sub("", before, count=1)[:1]
    return f"{open_quote}{quoted}{open_quote}"
