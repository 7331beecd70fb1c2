"""Reads a user's plan from JSON or YAML, and fills in its `{{ variables }}`. Errors name the step and the remedy."""

import json
import logging
import re
import shlex
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from pathlib import PurePosixPath
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, Field, ValidationError, field_validator, model_validator
from pydantic_core import ErrorDetails

from bot.config.lists import listed
from bot.config.settings import AnyCase, Names, RelativePath
from bot.config.yaml_file import YamlFile, describe_wrong_value, normalise_key
from bot.core.errors import SetupError
from bot.core.markdown import log_line
from bot.core.plan import Plan, PlanKind, Step, StepType
from bot.core.text import one_line

PLANS_FOLDER = ".github/miracle/plans"
log = logging.getLogger(__name__)

MAX_BYTES = 1_000_000
MAX_STEPS = 500
# These keys are refused. Ignoring them would give a scripted step to the model, or lose the order of steps.
_COMMON_MISTAKES = {"run": "command", "cmd": "command", "commands": "command", "depends_on": "needs"}

_PLACEHOLDER = re.compile(r"(?<!\$)\{\{ *([A-Za-z_][\w-]*) *\}\}")
# The start of a command, up to a quote that is still open.
_BALANCED_QUOTES = re.compile(r"""(?:\\.|'[^']*'|"(?:\\.|[^"\\])*"|[^'"\\])*+""", re.DOTALL)
# Shell syntax with quoting rules of its own: substitutions, here-documents, comments and arithmetic.
_UNSAFE_CONTEXT = re.compile(r"\$[({'\[]|`|<<|#|\(\(|[\\$]$")


class _Input(BaseModel, frozen=True, coerce_numbers_to_str=True):
    @model_validator(mode="before")
    @classmethod
    def _normalise_keys(cls, fields: Any) -> Any:
        """Refuse keys that look misspelt. Ignore other unknown keys, because other tools add their own."""
        if not isinstance(fields, dict):
            raise ValueError(f"must hold the keys {', '.join(cls.model_fields)}")
        fields = {normalise_key(key): value for key, value in fields.items() if value is not None}
        recorded = Step.model_fields.keys() if "status" in fields else ()
        absent = cls.model_fields.keys() - fields.keys()
        for key in sorted(fields.keys() - cls.model_fields.keys() - set(recorded)):
            if fields[key] and (meant := get_close_matches(_COMMON_MISTAKES.get(key, key), absent, 1, cutoff=0.8)):
                raise ValueError(f"there is no key `{one_line(key, 40)}`. Did you mean `{meant[0]}`?")
        return fields


class _StepInput(_Input, frozen=True):
    id: str = Field(min_length=1)
    type: Annotated[StepType, BeforeValidator(lambda name: normalise_key(str(name).strip()).replace(" ", "_"))]
    description: str
    files: Annotated[tuple[RelativePath, ...], BeforeValidator(listed)] = ()
    needs: Names = ()
    command: str | None = None
    content: str | None = None

    @field_validator("command")
    @classmethod
    def _blank_is_none(cls, command: str) -> str | None:
        if "\0" in command:
            raise ValueError("must hold no NUL character")
        return command.strip() or None

    @model_validator(mode="after")
    def _content_has_one_file(self) -> Self:
        if self.content is not None and len(self.files) != 1:
            raise ValueError("a step with `content` must name exactly one path in `files`")
        return self


class _PlanInput(_Input, frozen=True):
    format: int = 1
    title: str = ""
    kind: Annotated[PlanKind, AnyCase] = "chore"
    understanding: str = ""
    approach: str = ""
    confidence: float = Field(1, ge=0, le=1)
    variables: Any = None
    steps: list[_StepInput] = Field(min_length=1, max_length=MAX_STEPS)


def read_plan(content: bytes, source: str, variables: Mapping[str, str] | None = None) -> Plan:
    """Parse a plan. Every step starts as pending, even if the file records an earlier run."""
    file = YamlFile(source, lambda place: place == ("variables",))
    fields = _parse(file, content)
    if f"{PLANS_FOLDER}/" in source:
        fields.setdefault("variables", {})
    try:
        parsed = _PlanInput.model_validate(_fill_in_variables(fields, variables or {}, source))
        _warn_of_unknown_keys(fields, source)
        return Plan.model_validate(parsed.model_dump() | {"supplied": True}).without_deploying()
    except ValidationError as error:
        raise SetupError("\n".join(_explain(file, problem) for problem in error.errors()[:5])) from None
    except RecursionError:
        raise SetupError(f"{source} is nested too deeply to be a plan. Is it the right file?") from None


def _warn_of_unknown_keys(fields: dict[str, Any], source: str) -> None:
    """What Miracle records of a run is known, though it is not read back."""
    plan = {normalise_key(key): value for key, value in fields.items()}
    unknown = plan.keys() - {*_PlanInput.model_fields, *Plan.model_fields}
    unknown |= {normalise_key(key) for step in plan["steps"] for key in step} - Step.model_fields.keys()
    if unknown:
        log.warning("%s: these keys have no effect: %s", source, log_line(one_line(", ".join(sorted(unknown)))))


def template_plan(read: Callable[[str], bytes | None], name: str, variables: Mapping[str, str]) -> Plan:
    """Load the named template. `read` returns a file from the default branch, or None."""
    for suffix in ("", ".yml", ".yaml", ".json"):
        path = f"{PLANS_FOLDER}/{PurePosixPath(name).name}{suffix}"
        if (content := read(path)) is not None:
            return read_plan(content, path, variables)
    raise SetupError(f"There is no plan `{name}`. Commit it as {PLANS_FOLDER}/{PurePosixPath(name).stem}.yml.")


def plan_as_task(plan: Plan) -> str:
    """Return the text that the model gets in place of an issue."""
    steps = "\n".join(f"- {step.description}" for step in plan.steps)
    return "\n\n".join(filter(None, [plan.title, plan.understanding, plan.approach, steps]))


def _parse(file: YamlFile, content: bytes) -> dict[str, Any]:
    """Return the plan's fields. The file may also be a `result.json` that holds a plan."""
    fields = _json_or_yaml(file, content)
    if not isinstance(fields, dict):
        raise SetupError(f"{file.source} must hold `steps`: a list, each with `id`, `type` and `description`.")
    fields = {normalise_key(key): value for key, value in fields.items()}
    if str(fields.get("format") or 1) != "1":
        version = one_line(str(fields["format"]), 20)
        raise SetupError(f"{file.source} has format {version}, so it is for a newer Miracle. Upgrade Miracle.")
    is_a_result = "steps" not in fields and isinstance(fields.get("plan"), dict)
    return dict(fields["plan"]) if is_a_result else fields


def _json_or_yaml(file: YamlFile, content: bytes) -> Any:
    """Try JSON first, because JSON that is indented with tabs is not valid YAML."""
    try:
        return (
            json.loads(content, object_pairs_hook=_table)
            if len(content) <= MAX_BYTES
            else file.read(content, MAX_BYTES)
        )
    except (ValueError, RecursionError) as json_error:
        try:
            return file.read(content, MAX_BYTES)
        except SetupError:
            if file.source.lower().endswith(".json") and isinstance(json_error, json.JSONDecodeError):
                raise SetupError(
                    f"{file.source}, line {json_error.lineno}: this is not valid JSON ({json_error.msg}). "
                    "Check the commas and quotes, and remove any comments."
                ) from None
            raise


def _table(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(table := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")  # The YAML reader then names it, and its line.
    return table


def _explain(file: YamlFile, problem: ErrorDetails) -> str:
    place = problem["loc"]
    line = (file.where(place) or file.where(place[:-1])) if place else ""
    where = line or f"{file.source}: "
    if len(place) > 1 and isinstance(place[1], int):
        where, place = f"{where}in step {place[1] + 1}, ", place[2:]
    if not place:
        message = problem["msg"].removeprefix("Value error, ")
        return f"{where}{message}{'' if message.endswith('?') else '.'}"
    return f"{where}{describe_wrong_value(str(place[0]), problem)}"


def _fill_in_variables(plan: dict[str, Any], given: Mapping[str, str], source: str) -> dict[str, Any]:
    """Replace each `{{ name }}`. A plan that declares no variables and gets none is returned unchanged."""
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
                before = part[: match.start()]
                return _quote_for_shell(values[name], before, source) if key == "command" else values[name]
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


def _quote_for_shell(value: str, before: str, source: str) -> str:
    """Quote the value so that it stays one word when it follows `before` in a command."""
    quoted = shlex.quote(value)
    if quoted == value:
        return value
    if _UNSAFE_CONTEXT.search(before):
        raise SetupError(
            f"{source}: the value {value!r} cannot be quoted safely at its place in a command. "
            "Start the command with `name={{ name }};`, and use the shell's `$name` there."
        )
    open_quote = _BALANCED_QUOTES.sub("", before, count=1)[:1]
    return f"{open_quote}{quoted}{open_quote}"
