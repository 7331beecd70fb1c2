"""The settings, with their defaults. `settings_file` reads them."""

import re
import shlex
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

DEFAULT_MODEL = "gpt-6.2-sol"


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value


def _script(value: Any) -> Any:
    return " && ".join(map(str, value)) if isinstance(value, list) else value


def _one_word(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,39}", name, re.ASCII):
        raise ValueError("must be at most 40 letters, digits, `-` and `_`")
    return name


def _inside_repository(path: str) -> str:
    if PurePosixPath(path).is_absolute() or ".." in PurePosixPath(path).parts:
        raise ValueError("must be a path inside the repository, without `..`")
    return str(PurePosixPath(path))


AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Command = Annotated[str | None, BeforeValidator(_script)]
RelativePath = Annotated[str, AfterValidator(_inside_repository)]
Word = Annotated[str, AfterValidator(_one_word)]


class Section(BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False):
    pass


class Price(Section, frozen=True):
    """Dollars per million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached: NonNegativeFloat | None = None


class ModelSettings(Section, frozen=True):
    name: str = Field(DEFAULT_MODEL, min_length=1)
    api: Annotated[Literal["auto", "responses", "chat"], AnyCase] = "auto"
    escalate: str | None = None
    effort: str | None = None
    temperature: NonNegativeFloat | None = None
    price: Price | None = None
    timeout: PositiveFloat = 600


class SuiteSettings(Section, frozen=True):
    command: Command = None
    report: str | None = None
    directory: RelativePath = "."
    paths: Names = ()
    scope: Annotated[Literal["all", "affected"], AnyCase] = "all"
    timeout: PositiveFloat = 900
    strength_seconds: NonNegativeFloat = 30


class LintSettings(Section, frozen=True):
    command: Command = None
    fix: Command = None


class SandboxSettings(Section, frozen=True):
    kind: Annotated[Literal["bubblewrap", "docker", "none"] | None, AnyCase] = None
    image: str | None = None
    dockerfile: RelativePath | None = None
    env: Names = ()
    mounts: Names = ()
    ports: Annotated[tuple[Annotated[int, Field(ge=1, le=65535)], ...], BeforeValidator(_listed)] = ()
    memory_mb: PositiveInt = 4096
    processes: PositiveInt = 1024

    @property
    def chosen_kind(self) -> str:
        return self.kind or ("docker" if self.image or self.dockerfile else "bubblewrap")


class BudgetSettings(Section, frozen=True):
    requests: PositiveInt = 60
    attempts: PositiveInt = 15
    candidates: PositiveInt = 1
    minutes: PositiveFloat = 30
    cost_usd: PositiveFloat = 2


RiskLevel = Annotated[Literal["low", "medium", "high", "refused"], AnyCase]


class GuardrailSettings(Section, frozen=True):
    protected_paths: Names = ()
    allowed_dependencies: Names = ()
    max_files: PositiveInt = 100
    max_patch_mb: PositiveFloat = 4
    max_file_mb: PositiveFloat = 10
    # These three add to, and override, the tables of the same names in templates/guardrails.yml.
    commands: dict[Annotated[str, Field(pattern=r"\S")], RiskLevel] = {}
    calls: dict[Annotated[str, Field(pattern=r"^[\w.]+$")], RiskLevel] = {}
    bandit: dict[Annotated[str, Field(pattern=r"^[Bb]\d{3}$")], RiskLevel] = {}


class TriggerSettings(Section, frozen=True):
    label: str = "miracle"
    allowed_bots: Names = ()
    runs_per_issue: PositiveInt = 10
    runs_per_day: PositiveInt = 50


ChoreKind = Literal["failing-tests", "flaky-tests", "lint", "dependencies", "backlog", "refresh", "prompt", "plan"]


class Chore(Section, frozen=True):
    kind: Annotated[ChoreKind, BeforeValidator(lambda kind: re.sub("[_ ]", "-", str(kind).strip().lower()))]
    name: Word | None = None
    prompt: str | None = None
    plan: Word | None = None
    variables: dict[str, str] = {}
    runs: Annotated[int, Field(ge=2, le=100)] = 10
    ignore: Names = ()

    @property
    def title(self) -> str:
        """It names the chore's branch and its folder of results."""
        return (self.name or self.plan or self.kind).lower()

    @model_validator(mode="before")
    @classmethod
    def _kind_alone(cls, value: Any) -> Any:
        return {"kind": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _says_what_to_do(self) -> Self:
        if self.kind in ("prompt", "plan") and not (getattr(self, self.kind) or "").strip():
            raise ValueError(f"a chore of this kind needs `{self.kind}`")
        return self


class MaintenanceSettings(Section, frozen=True):
    """Limits on all that one scheduled run starts, its matrix included."""

    open_pull_requests: PositiveInt = 10
    requests: PositiveInt = 600
    cost_usd: PositiveFloat = 20


class MemorySettings(Section, frozen=True):
    store: Annotated[Literal["file", "postgres", "none"], AnyCase] = "file"
    embeddings: str | None = None
    threshold: Annotated[float, Field(ge=0, le=1)] = 0.6
    tokens: PositiveInt = 800
    share: bool = False


class McpServer(Section, frozen=True):
    command: Annotated[
        tuple[str, ...],
        BeforeValidator(lambda words: shlex.split(words) if isinstance(words, str) else words),
        Field(min_length=1),
    ]
    tools: Names = ()
    timeout: PositiveFloat = 30


class Settings(Section, frozen=True):
    model: ModelSettings = ModelSettings()
    setup: Command = None
    test: SuiteSettings = SuiteSettings()
    lint: LintSettings = LintSettings()
    sandbox: SandboxSettings = SandboxSettings()
    budget: BudgetSettings = BudgetSettings()
    guardrails: GuardrailSettings = GuardrailSettings()
    triggers: TriggerSettings = TriggerSettings()
    chores: Annotated[tuple[Chore, ...], BeforeValidator(_listed)] = ()
    maintenance: MaintenanceSettings = MaintenanceSettings()
    memory: MemorySettings = MemorySettings()
    mcp: dict[Word, McpServer] = {}

    @field_validator("chores")
    @classmethod
    def _named_apart(cls, chores: tuple[Chore, ...]) -> tuple[Chore, ...]:
        titles = [chore.title for chore in chores]
        if twice := [title for title in titles if titles.count(title) > 1]:
            raise ValueError(f"two chores are called `{twice[0]}`: give one another `name`")
        return chores
