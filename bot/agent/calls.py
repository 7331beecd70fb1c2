"""The model's tools: their names, their arguments, and what the model is told about each."""

from functools import cache
from typing import Any, ClassVar, TypeVar

from pydantic import BaseModel, Field, ValidationError, field_validator, model_validator
from pydantic.alias_generators import to_snake

from bot.core.plan import PlanKind, StepType
from bot.core.text import one_line
from bot.llm.arguments import parse_arguments
from bot.llm.protocol import Json, Tool, ToolCall

MAX_TIMEOUT = 300


class Refusal(Exception):
    """A call that was not carried out. The message tells the model why, and what to do."""


class Call(BaseModel, frozen=True, coerce_numbers_to_str=True):
    """A subclass is a tool. Its name in snake case is the tool's name, and its docstring is the description."""

    name: ClassVar[str]

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        cls.name = to_snake(cls.__name__)


class Read(Call, frozen=True):
    """Show up to 300 numbered lines of a file, or list a folder."""

    path: str
    start: int = 1
    end: int | None = None


class Search(Call, frozen=True):
    """Find a file name, or text or a regex within one line."""

    query: str = Field(min_length=1)


class Edit(Call, frozen=True):
    """Replace `old`, which must occur exactly once in the file, with `new`."""

    path: str
    old: str
    new: str


class Write(Call, frozen=True):
    """Create or overwrite a file, or with `append` add to its end."""

    path: str
    content: str
    append: bool = False


class Delete(Call, frozen=True):
    """Delete a file."""

    path: str


class Run(Call, frozen=True):
    """Run a shell command in the repository root, offline. Timeout: 30 s, at most 300. Shows 6,000 characters."""

    command: str = Field(min_length=1)
    timeout: float = Field(30, gt=0)


class RunTests(Call, frozen=True):
    """Run the test files or ids in `select`, or else the tests that your change affects."""

    select: list[str] = []

    @field_validator("select", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        return [value] if "::" in value else value.split()  # An id may hold spaces.


class PlannedStep(BaseModel, frozen=True, coerce_numbers_to_str=True):
    id: str
    type: StepType
    description: str
    files: list[str] = []
    needs: list[str] = []


class SubmitPlan(Call, frozen=True):
    """State the plan. Confidence is 0 to 1; below 0.4 the run ends by asking your `question`."""

    kind: PlanKind
    understanding: str
    approach: str
    confidence: float = Field(ge=0, le=1)
    steps: list[PlannedStep] = Field(max_length=100)
    question: str = ""


class FinishStep(Call, frozen=True):
    """Optional: mark a step done, as a point to roll back to."""

    id: str


class SubmitTests(Call, frozen=True):
    """Have your tests run without any fix: one must fail. Give `reason` only if no test fits."""

    reason: str = ""


class SubmitFix(Call, frozen=True):
    """Hand in the patch for its proof, with the pull request's title and what changed and why."""

    title: str
    summary: str


class GiveUp(Call, frozen=True):
    """Stop honestly. Give `question` if the maintainer's answer would let you go on."""

    reason: str
    question: str = ""


class SubmitReflection(Call, frozen=True):
    """Name the cause and the next step. `rollback` undoes the fix but keeps the tests, or goes back to `to_step`."""

    cause: str
    next_step: str
    rollback: bool
    lesson: str
    to_step: str = ""

    @model_validator(mode="before")
    @classmethod
    def _cause_is_enough(cls, fields: Any) -> Any:
        """The reflector is asked only once, so a missing argument must not lose its advice."""
        return {"next_step": "", "rollback": False, "lesson": ""} | fields if isinstance(fields, dict) else fields


WORKSPACE_CALLS = (Read, Search, Edit, Write, Delete, Run, RunTests)
WORKER_CALLS = (*WORKSPACE_CALLS, SubmitPlan, FinishStep, SubmitTests, SubmitFix, GiveUp)
AnyCall = TypeVar("AnyCall", bound=Call)


@cache
def describe(kind: type[Call]) -> Tool:
    schema = kind.model_json_schema()
    return Tool(kind.name, schema["description"], _minimal_schema(schema, schema.get("$defs", {})))


def parse(call: ToolCall, kinds: tuple[type[AnyCall], ...]) -> AnyCall:
    kind = next((kind for kind in kinds if kind.name == call.name), None)
    if kind is None:
        raise Refusal(f"there is no tool {one_line(call.name, 60)!r}. Use: {', '.join(kind.name for kind in kinds)}.")
    try:
        return kind.model_validate(_without_nulls(parse_arguments(call.arguments, describe(kind).parameters)))
    except ValidationError as error:
        raise Refusal(f"{problems(error)}. Call {call.name} again, corrected.") from None
    except (ValueError, RecursionError) as error:
        raise Refusal(f"the arguments are not valid JSON ({error}). Call {call.name} again, corrected.") from None


def problems(error: ValidationError) -> str:
    located = ((".".join(map(str, each["loc"])), each["msg"].removeprefix("Value error, ")) for each in error.errors())
    return one_line("; ".join(f"`{place}`: {message}" if place else message for place, message in located), 500)


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without_nulls(item) for name, item in value.items() if item is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def _minimal_schema(schema: Json, definitions: Json) -> Json:
    """Keep only the JSON Schema keywords that every provider accepts. This also saves tokens."""
    if "$ref" in schema:
        return _minimal_schema(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    if "anyOf" in schema:
        return _minimal_schema(schema["anyOf"][0], definitions)
    plain: Json = {key: schema[key] for key in ("type", "enum", "required") if key in schema}
    if "items" in schema:
        plain["items"] = _minimal_schema(schema["items"], definitions)
    if "properties" in schema:
        plain["properties"] = {name: _minimal_schema(each, definitions) for name, each in schema["properties"].items()}
    return plain
