"""The tools that the server offers. A class's docstring is sent to the client."""

from typing import Any, Literal, Self

from pydantic import AliasChoices, Field, model_validator

from bot.agent.calls import WORKSPACE_CALLS, Call, Read, RunTests, Search

MAX_ISSUE = 1_000_000
MAX_PATCH = 20_000_000


class _StrictCall(Call, frozen=True, extra="forbid"):
    """Refuses unknown arguments. If a misspelt one were ignored, the wrong thing would be proven."""


class Locate(_StrictCall, frozen=True):
    """List the files that an issue is likely to be about, best first, as JSON: [{path, score}]."""

    issue: str = Field(min_length=1, max_length=MAX_ISSUE, validation_alias=AliasChoices("issue", "text", "query"))


class Verify(_StrictCall, frozen=True):
    """Prove a change by running the project's tests with and without it. Only the verdict `proven` shows a fix.

    With no arguments, it proves all that is not committed: the checkout's changes and the edits made with these tools.
    """

    changes: Literal["all", "workspace", "checkout"] = Field(
        "all", description="`workspace` is only the edits made with these tools; `checkout` is only the others."
    )
    patch: str | None = Field(None, max_length=MAX_PATCH, description="Prove this `git diff` on HEAD instead.")
    base: str = Field("HEAD", pattern=r"^[^\x00]+$", description="Compare with the merge base of this ref and HEAD.")

    @model_validator(mode="after")
    def _one_subject(self) -> Self:
        if self.patch is not None and self.changes != "all":
            raise ValueError("give `patch` or `changes`, not both")
        return self


class RunPlan(_StrictCall, frozen=True):
    """Carry out a plan on the workspace, and prove the outcome. Steps with `command` or `content` need no model.

    A plan is {"steps": [{id, type, description, files?, needs?, command?, content?}]}. Types: preparation,
    code_generation, configuration, file_operation, command_execution, testing, deployment, cleanup.
    """

    plan: dict[str, Any] | str | None = Field(None, description="The plan, as an object or as JSON or YAML text.")
    template: str | None = Field(
        None, pattern=r"^[^\x00]+$", description="Or the name of a plan that is committed in .github/miracle/plans."
    )
    variables: dict[str, str] = Field({}, description="Values for the plan's {{ name }} variables.")

    @model_validator(mode="after")
    def _one_plan(self) -> Self:
        if (self.plan is None) == (self.template is None):
            raise ValueError("give either `plan` or `template`")
        return self


class Diff(_StrictCall, frozen=True):
    """Get the edits made with these tools, as a patch that `git apply` takes in the checkout."""


class Reset(_StrictCall, frozen=True):
    """Drop the edits made with these tools, and copy the checkout anew, with what has been installed since."""


class Apply(_StrictCall, frozen=True):
    """Prove the edits made with these tools, and write them to the checkout unless the verdict is `failed`."""


READ_ONLY = (Read, Search, RunTests, Locate, Verify, Diff)


def offered(may_apply: bool) -> tuple[type[Call], ...]:
    return (*WORKSPACE_CALLS, Locate, Verify, RunPlan, Diff, Reset, *([Apply] if may_apply else []))
