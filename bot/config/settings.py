"""The settings, with their defaults and descriptions.

`settings_file` reads them from YAML, and `schema` publishes the descriptions to editors.
"""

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
    WithJsonSchema,
    field_validator,
    model_validator,
)

from bot.config.lists import listed, listed_commands, listed_patterns, listed_variables

DEFAULT_MODEL = "gpt-6.2-sol"
DEFAULT_CLAUDE = "claude-sonnet-5-5"
_SWITCH_WORDS = {
    "auto": None,
    **dict.fromkeys(("true", "yes", "on", "always"), True),
    **dict.fromkeys(("false", "no", "off", "never"), False),
}


def _script(value: Any) -> Any:
    return " && ".join(map(str, value)) if isinstance(value, list) else value


def _setup_word(value: str | None) -> str | None:
    word = (value or "").strip().lower()
    return word if word in ("auto", "none") else value if word else None


def _one_word(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,39}", name, re.ASCII):
        raise ValueError("must be at most 40 letters, digits, `-` and `_`")
    return name


def _inside_repository(path: str) -> str:
    if PurePosixPath(path).is_absolute() or ".." in PurePosixPath(path).parts:
        raise ValueError("must be a path inside the repository, without `..`")
    return str(PurePosixPath(path))


def _switch(value: Any) -> bool | None:
    word = "auto" if value is None else str(value).strip().lower()
    if word not in _SWITCH_WORDS:
        raise ValueError("must be `auto`, `true` or `false`")
    return _SWITCH_WORDS[word]


def _branch_start(prefix: str) -> str:
    if not re.fullmatch(r"\w[\w./-]*", prefix, re.ASCII) or re.search(r"\.\.|\.lock/|/[./]", prefix):
        raise ValueError("must be the start of a branch's name, such as `bot/`")
    return prefix


AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Names = Annotated[tuple[str, ...], BeforeValidator(listed)]
Patterns = Annotated[tuple[str, ...], BeforeValidator(listed_patterns)]
Variables = Annotated[tuple[str, ...], BeforeValidator(listed_variables)]
Command = Annotated[str | None, BeforeValidator(_script)]
RelativePath = Annotated[str, AfterValidator(_inside_repository)]
Word = Annotated[str, AfterValidator(_one_word)]
Ports = Annotated[tuple[Annotated[int, Field(ge=1, le=65535)], ...], BeforeValidator(listed)]
Switch = Annotated[bool | None, BeforeValidator(_switch), WithJsonSchema({"enum": ["auto", True, False]})]
RiskLevel = Annotated[Literal["low", "medium", "high", "refused"], AnyCase]


class Section(BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False):
    pass


class Price(Section, frozen=True):
    input: NonNegativeFloat = Field(description="Dollars per million input tokens.")
    output: NonNegativeFloat = Field(description="Dollars per million output tokens.")
    cached: NonNegativeFloat | None = Field(None, description="Dollars per million cached input tokens.")
    cache_write: NonNegativeFloat | None = Field(None, description="Dollars per million tokens written to the cache.")


class ModelSettings(Section, frozen=True):
    name: str = Field(
        DEFAULT_MODEL, min_length=1, description=f"The model's name. With only an Anthropic key, `{DEFAULT_CLAUDE}`."
    )
    api: Annotated[Literal["auto", "responses", "chat", "anthropic"], AnyCase] = Field(
        "auto", description="Which API to call."
    )
    escalate: str | None = Field(None, description="The model for the second and later candidates.")
    effort: str | None = Field(None, description="The reasoning effort. Left out if the endpoint refuses it.")
    temperature: NonNegativeFloat | None = Field(None, description="Left out if the endpoint refuses it.")
    price: Price | None = Field(None, description="The price of a model that Miracle does not know.")
    timeout: PositiveFloat = Field(600, description="Seconds for one request.")
    silence: PositiveFloat = Field(150, description="Seconds that a stream may be silent. Each retry doubles them.")
    max_tokens: PositiveInt = Field(32_000, description="For Anthropic's API: the most tokens in one reply.")


class SuiteSettings(Section, frozen=True):
    command: Command = Field(
        None, description="A command that writes JUnit XML to `{report}`, or prints TAP. Detected by default."
    )
    report: str | None = Field(None, description="A glob for the JUnit files, if the command chooses their place.")
    directory: RelativePath = Field(".", description="The folder in which the tests run.")
    paths: Patterns = Field((), description="More paths to count as the test side of a patch.")
    scope: Annotated[Literal["all", "affected"], AnyCase] = Field(
        "all", description="`affected` runs the tests nearest to the change, as many as fit in the time."
    )
    timeout: PositiveFloat = Field(900, description="Seconds for one test run.")
    parallel: bool = Field(True, description="`false` makes one run at a time, in the project's own order.")
    strength_seconds: NonNegativeFloat = Field(
        30, description="Seconds for finding unneeded hunks and uncovered lines. 0 turns that off."
    )


class LintSettings(Section, frozen=True):
    command: Command = Field(None, description="The linter. New complaints go to the model once, then to the report.")
    fix: Command = Field(None, description="What the `lint` chore runs. By default, the project's own fixers.")


class PullRequestSettings(Section, frozen=True):
    base: str | None = Field(None, description="The branch to build on and to target. By default, the default branch.")
    branch_prefix: Annotated[str, AfterValidator(_branch_start)] = Field(
        "miracle/", description="Starts the names of Miracle's branches. Change it in the workflow too."
    )
    draft: Switch = Field(
        None, description="`auto` makes a draft of what is not proven. `true`: always. `false`: never."
    )
    sign_off: Switch = Field(None, description="`auto` adds `Signed-off-by` where the repository asks for it.")
    labels: Names = Field((), description="Labels for each new pull request.")
    reviewers: Names = Field((), description="People, or teams as `ORG/TEAM`, to ask for review of each new one.")


class SandboxSettings(Section, frozen=True):
    kind: Annotated[Literal["bubblewrap", "docker", "none"] | None, AnyCase] = Field(
        None, description="By default `bubblewrap`, or `docker` if `image` or `dockerfile` is set."
    )
    image: str | None = Field(None, description="The Docker image to run in.")
    dockerfile: RelativePath | None = Field(None, description="A Dockerfile to build the image from.")
    env: Variables = Field((), description="Variables to pass in, as `NAME` or `NAME=value`.")
    mounts: Names = Field((), description="Files and folders to show, read-only.")
    ports: Ports = Field((), description="Loopback ports of the machine that commands may reach.")
    memory_mb: PositiveInt = Field(4096, description="The memory limit for each command.")
    processes: PositiveInt = Field(1024, description="The process limit for each command.")

    @property
    def chosen_kind(self) -> str:
        return self.kind or ("docker" if self.image or self.dockerfile else "bubblewrap")


class BudgetSettings(Section, frozen=True):
    requests: PositiveInt = Field(60, description="Model requests.")
    attempts: PositiveInt = Field(15, description="Patches that each candidate may submit.")
    candidates: PositiveInt = Field(1, description="Independent tries. They share the requests, minutes and cost.")
    minutes: PositiveFloat = Field(30, description="Minutes for the whole run, tests included.")
    cost_usd: PositiveFloat = Field(2, description="Dollars, if the price is known. The last request can go over.")


class GuardrailSettings(Section, frozen=True):
    protected_paths: Patterns = Field((), description="More paths that no patch may change.")
    allowed_dependencies: Names = Field((), description="Packages that may be added without approval.")
    max_files: PositiveInt = Field(100, description="The most files that a patch may change.")
    max_patch_mb: PositiveFloat = Field(4, description="The size limit for a patch.")
    max_file_mb: PositiveFloat = Field(10, description="The size limit for one file in a patch.")
    # These add to the default rules, and override their levels. The defaults for `commands` are in
    # templates/guardrails.yml, and those for `calls` and `bandit` in bot/languages/python/security.py.
    commands: dict[Annotated[str, Field(pattern=r"\S")], RiskLevel] = Field({}, description="Risk by shell command.")
    calls: dict[Annotated[str, Field(pattern=r"^[\w.]+$")], RiskLevel] = Field({}, description="Risk by function.")
    bandit: dict[Annotated[str, Field(pattern=r"^[Bb]\d{3}$")], RiskLevel] = Field({}, description="Risk by Bandit id.")


class TriggerSettings(Section, frozen=True):
    label: str = Field("miracle", description="The label that starts a fix.")
    allowed_bots: Names = Field((), description="Bots that may give commands.")
    runs_per_issue: PositiveInt = Field(10, description="The cap, for one issue, on runs that can call the model.")
    runs_per_day: PositiveInt = Field(50, description="The daily cap on runs that can call the model.")


ChoreKind = Literal["failing-tests", "flaky-tests", "lint", "dependencies", "backlog", "refresh", "prompt", "plan"]
AnySeparator = BeforeValidator(lambda kind: re.sub("[_ ]", "-", str(kind).strip().lower()))


class Chore(Section, frozen=True):
    kind: Annotated[ChoreKind, AnySeparator] = Field(description="What the chore does.")
    name: Word | None = Field(None, description="Names the chore's branch. By default, its plan or its kind.")
    prompt: str | None = Field(None, description="For `prompt`: what the model should do.")
    plan: Word | None = Field(None, description="For `plan`: the name of a template in .github/miracle/plans.")
    variables: dict[str, str] = Field({}, description="For `plan`: values for the template's variables.")
    runs: int = Field(10, ge=2, le=100, description="For `flaky-tests`: how many times the suite runs.")
    ignore: Names = Field((), description="For `dependencies`: packages not to upgrade.")

    @property
    def title(self) -> str:
        """The name used for the chore's branch and its folder of results."""
        return (self.name or self.plan or self.kind).lower()

    @model_validator(mode="before")
    @classmethod
    def _expand_short_form(cls, value: Any) -> Any:
        return {"kind": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _require_prompt_or_plan(self) -> Self:
        if self.kind in ("prompt", "plan") and not (getattr(self, self.kind) or "").strip():
            raise ValueError(f"a chore of this kind needs `{self.kind}`")
        return self


class MaintenanceSettings(Section, frozen=True):
    open_pull_requests: PositiveInt = Field(10, description="Chores open no more while Miracle has this many open.")
    requests: PositiveInt = Field(600, description="Model requests for one maintenance run, with its matrix.")
    cost_usd: PositiveFloat = Field(20, description="Dollars for one maintenance run, with its matrix.")


class MemorySettings(Section, frozen=True):
    store: Annotated[Literal["file", "postgres", "none"], AnyCase] = Field("file", description="Where lessons go.")
    embeddings: str | None = Field(None, description="An embedding model, to recall lessons by meaning too.")
    threshold: float = Field(
        0.6, ge=0, le=1, description="The lowest similarity that recalls a lesson with no word in common."
    )
    tokens: PositiveInt = Field(800, description="The most tokens that lessons may add to a prompt.")
    share: bool = Field(False, description="With `postgres`: share lessons with other repositories that set this.")


class McpServer(Section, frozen=True):
    command: Annotated[
        tuple[str, ...],
        BeforeValidator(lambda words: shlex.split(words) if isinstance(words, str) else words),
        Field(min_length=1),
    ] = Field(description="Starts the server, in the sandbox.")
    tools: Names = Field((), description="The server's tools that the model may call.")
    timeout: PositiveFloat = Field(30, description="Seconds for one call.")


class Settings(Section, frozen=True):
    model: ModelSettings = Field(ModelSettings(), description="The model. `model: NAME` is short for `model.name`.")
    setup: Annotated[Command, AfterValidator(_setup_word)] = Field(
        None,
        description="`auto`, `none`, or a command that installs the project. By default, what is missing is installed.",
    )
    test: SuiteSettings = Field(SuiteSettings(), description="How the tests run.")
    suites: Annotated[tuple[SuiteSettings, ...], BeforeValidator(listed)] = Field(
        (), description="The test suites, in place of those that are detected."
    )
    checks: Annotated[tuple[str, ...] | None, BeforeValidator(listed_commands)] = Field(
        None, description="Build, type, lint and format commands, in place of those that are detected. `[]` for none."
    )
    lint: LintSettings = Field(LintSettings(), description="The project's linter and fixers.")
    pull_request: PullRequestSettings = Field(PullRequestSettings(), description="Branches and pull requests.")
    sandbox: SandboxSettings = Field(SandboxSettings(), description="Where code runs, and what it can reach.")
    budget: BudgetSettings = Field(BudgetSettings(), description="Limits for one run.")
    guardrails: GuardrailSettings = Field(GuardrailSettings(), description="Limits on commands and patches.")
    triggers: TriggerSettings = Field(TriggerSettings(), description="What starts a run on GitHub.")
    chores: Annotated[tuple[Chore, ...], BeforeValidator(listed)] = Field((), description="The scheduled chores.")
    maintenance: MaintenanceSettings = Field(MaintenanceSettings(), description="Limits for all chores together.")
    memory: MemorySettings = Field(MemorySettings(), description="How lessons are stored and recalled.")
    mcp: dict[Word, McpServer] = Field({}, description="MCP servers for the model, each under a name of your choice.")

    @property
    def setup_command(self) -> str:
        """`setup`, if it is a command."""
        return "" if self.setup in (None, "auto", "none") else str(self.setup)

    @property
    def installs_patches(self) -> bool:
        """Whether the dependencies that a patch names are installed, with the network."""
        return self.setup not in (None, "none")

    @property
    def named_suites(self) -> list[SuiteSettings]:
        """The suites that the settings name. An entry of `suites` takes any limit that it lacks from `test`."""
        limits = self.test.model_dump(exclude={"command", "report", "directory"})
        listed = [SuiteSettings(**limits | each.model_dump(exclude_unset=True)) for each in self.suites]
        is_named = self.test.command or self.test.report or self.test.directory != "."
        return list(dict.fromkeys([*([self.test] if is_named else []), *listed]))

    @property
    def for_all_suites(self) -> SuiteSettings:
        """`test`, as it applies to the proof as a whole."""
        suites = self.named_suites or [self.test]
        if len(suites) == 1:
            return suites[0]
        return SuiteSettings(
            paths=tuple(path for suite in suites for path in suite.paths),
            scope="all" if any(suite.scope == "all" for suite in suites) else "affected",
            timeout=max(suite.timeout for suite in suites),
            parallel=all(suite.parallel for suite in suites),
            strength_seconds=min(suite.strength_seconds for suite in suites),
        )

    @field_validator("chores")
    @classmethod
    def _require_unique_names(cls, chores: tuple[Chore, ...]) -> tuple[Chore, ...]:
        titles = [chore.title for chore in chores]
        if twice := [title for title in titles if titles.count(title) > 1]:
            raise ValueError(f"two chores are called `{twice[0]}`: give one another `name`")
        return chores
