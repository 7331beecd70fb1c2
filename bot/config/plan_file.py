"""Reading a supplied plan, in JSON or YAML, with errors that name the step and the remedy."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from difflib import get_close_matches
from pathlib import PurePosixPath
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, Field, ValidationError, field_validator, model_validator
from pydantic_core import ErrorDetails

from bot.config.plan_variables import fill_in
from bot.config.settings import AnyCase, Names, RelativePath
from bot.config.yaml_file import YamlFile, usual_key, wrong_value
from bot.core.errors import SetupError
from bot.core.plan import Plan, PlanKind, Step, StepType
from bot.core.text import one_line

PLANS_FOLDER = ".github/miracle/plans"
MAX_BYTES = 1_000_000
MAX_STEPS = 500
# Passed over, these would hand a command to the model, or let a step run after the one it needs has failed.
_OTHER_NAMES = {"run": "command", "cmd": "command", "commands": "command", "depends_on": "needs"}


class _Typed(BaseModel, frozen=True, coerce_numbers_to_str=True):
    @model_validator(mode="before")
    @classmethod
    def _usual_keys(cls, fields: Any) -> Any:
        """Other tools add keys of their own, so only one that looks misspelt is refused."""
        if not isinstance(fields, dict):
            raise ValueError(f"must hold the keys {', '.join(cls.model_fields)}")
        fields = {usual_key(key): value for key, value in fields.items() if value is not None}
        recorded = Step.model_fields.keys() if "status" in fields else ()
        for key in sorted(fields.keys() - cls.model_fields.keys() - set(recorded)):
            absent = cls.model_fields.keys() - fields.keys()
            for meant in get_close_matches(_OTHER_NAMES.get(key, key), absent, 1, cutoff=0.8) if fields[key] else ():
                raise ValueError(f"there is no key `{one_line(key, 40)}`. Did you mean `{meant}`?")
        return fields


class _TypedStep(_Typed, frozen=True):
    id: str = Field(min_length=1)
    type: Annotated[StepType, BeforeValidator(lambda name: usual_key(str(name).strip()).replace(" ", "_"))]
    description: str
    files: tuple[RelativePath, ...] = ()
    needs: Names = ()
    command: str | None = None
    content: str | None = None

    @field_validator("files", mode="before")
    @classmethod
    def _one_or_many(cls, files: Any) -> Any:
        return [files] if isinstance(files, str) else files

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


class _TypedPlan(_Typed, frozen=True):
    format: int = 1
    title: str = ""
    kind: Annotated[PlanKind, AnyCase] = "chore"
    understanding: str = ""
    approach: str = ""
    confidence: float = Field(1, ge=0, le=1)
    variables: Any = None
    steps: list[_TypedStep] = Field(min_length=1, max_length=MAX_STEPS)


def read_plan(content: bytes, source: str, variables: Mapping[str, str] | None = None) -> Plan:
    """Every step starts as pending, whatever an earlier run recorded in the file."""
    file = YamlFile(source, lambda place: place == ("variables",))
    fields = _fields(file, content, source)
    if f"{PLANS_FOLDER}/" in source:
        fields.setdefault("variables", {})
    try:
        typed = _TypedPlan.model_validate(fill_in(fields, variables or {}, source))
        return Plan.model_validate(typed.model_dump() | {"supplied": True}).without_deploying()
    except ValidationError as error:
        raise SetupError("\n".join(_explain(file, source, problem) for problem in error.errors()[:5])) from None
    except RecursionError:
        raise SetupError(f"{source} is nested too deeply to be a plan. Is it the right file?") from None


def template_plan(read: Callable[[str], bytes | None], name: str, variables: Mapping[str, str]) -> Plan:
    """`read` gives a file of the repository, as the default branch has it."""
    for suffix in ("", ".yml", ".yaml", ".json"):
        path = f"{PLANS_FOLDER}/{PurePosixPath(name).name}{suffix}"
        if (content := read(path)) is not None:
            return read_plan(content, path, variables)
    raise SetupError(f"There is no plan `{name}`. Commit it as {PLANS_FOLDER}/{PurePosixPath(name).stem}.yml.")


def plan_as_task(plan: Plan) -> str:
    """The text that stands in for an issue."""
    steps = "\n".join(f"- {step.description}" for step in plan.steps)
    return "\n\n".join(filter(None, [plan.title, plan.understanding, plan.approach, steps]))


def _fields(file: YamlFile, content: bytes, source: str) -> dict[str, Any]:
    fields = None
    if len(content) <= MAX_BYTES:
        with suppress(ValueError, RecursionError):  # JSON with tabs is no YAML.
            fields = json.loads(content)
    fields = file.read(content, MAX_BYTES) if fields is None else fields
    if not isinstance(fields, dict):
        raise SetupError(f"{source} must hold `steps`: a list, each with `id`, `type` and `description`.")
    fields = {usual_key(key): value for key, value in fields.items()}
    if str(fields.get("format") or 1) != "1":
        version = one_line(str(fields["format"]), 20)
        raise SetupError(f"{source} has format {version}, so it is for a newer Miracle. Upgrade Miracle.")
    is_a_result = "steps" not in fields and isinstance(fields.get("plan"), dict)
    return dict(fields["plan"]) if is_a_result else fields


def _explain(file: YamlFile, source: str, problem: ErrorDetails) -> str:
    place = problem["loc"]
    where = file.where(place) or file.where(place[:-1]) or f"{source}: "
    if len(place) > 1 and isinstance(place[1], int):
        where, place = f"{where}in step {place[1] + 1}, ", place[2:]
    if not place:
        message = problem["msg"].removeprefix("Value error, ")
        return f"{where}{message}{'' if message.endswith('?') else '.'}"
    if problem["type"] == "missing":
        return f"{where}`{place[0]}` is missing. Add it."
    return f"{where}{wrong_value(str(place[0]), problem)}"
