"""A plan, and the record of what was done for each of its steps."""

from graphlib import CycleError, TopologicalSorter
from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator

StepType = Literal[
    "preparation",
    "code_generation",
    "configuration",
    "file_operation",
    "command_execution",
    "testing",
    "deployment",
    "cleanup",
]
PlanKind = Literal["bug", "feature", "chore"]


class Step(BaseModel, frozen=True, coerce_numbers_to_str=True):
    id: str
    type: StepType
    description: str
    files: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    command: str | None = None
    content: str | None = None  # The text to write to its one file.
    status: Literal["pending", "done", "failed", "skipped", "for_maintainer"] = "pending"
    problem: str | None = None  # Why it failed, or was skipped.
    commands: tuple[str, ...] = ()
    seconds: float | None = None
    snapshot: str | None = None  # The git tree after the step.
    before_coder: bool = False  # It was finished before the coder began, so no rollback reaches it.

    @property
    def is_scripted(self) -> bool:
        """Whether the step has a command or content, and so needs no model."""
        return self.command is not None or self.content is not None


class Plan(BaseModel, frozen=True):
    format: Literal[1] = 1
    kind: PlanKind
    understanding: str
    approach: str
    confidence: float = Field(ge=0, le=1)
    steps: tuple[Step, ...]
    supplied: bool = False  # It came from a file, and the model may not replace it.
    title: str = ""
    left_out: tuple[str, ...] = ()  # Files of scripted steps that the patch does not hold.

    @model_validator(mode="after")
    def _steps_can_be_ordered(self) -> Self:
        ids = [step.id for step in self.steps]
        for step in self.steps:
            if ids.count(step.id) > 1:
                raise ValueError(f"two steps have the id {step.id!r}")
            if unknown := [need for need in step.needs if need not in ids]:
                raise ValueError(f"step {step.id!r} needs the unknown step {unknown[0]!r}")
        try:
            self.ordered_steps()
        except CycleError as error:
            raise ValueError(f"the steps need each other in a cycle: {' -> '.join(error.args[1])}") from None
        return self

    @property
    def needs_model(self) -> bool:
        return any(not step.is_scripted and step.status != "for_maintainer" for step in self.steps)

    def ordered_steps(self) -> list[Step]:
        by_id = {step.id: step for step in self.steps}
        return [by_id[name] for name in TopologicalSorter({step.id: step.needs for step in self.steps}).static_order()]

    def having(self, *statuses: str) -> list[Step]:
        return [step for step in self.steps if step.status in statuses]

    def mentions(self, path: str) -> bool:
        return any(path in step.files or path in (step.command or "") for step in self.steps)

    def ready_steps(self) -> list[Step]:
        done = {step.id for step in self.having("done")}
        return [step for step in self.having("pending") if done.issuperset(step.needs)]

    def with_dependents(self, ids: set[str]) -> set[str]:
        """Return these ids, and those of all steps that depend on them."""
        found = set(ids)
        for step in self.ordered_steps():
            if found.intersection(step.needs):
                found.add(step.id)
        return found

    def with_steps(self, changed: list[Step]) -> Self:
        """Return a copy in which these steps replace those with the same ids."""
        by_id = {step.id: step for step in changed}
        return self.model_copy(update={"steps": tuple(by_id.get(old.id, old) for old in self.steps)})

    def without_deploying(self) -> Self:
        """Leave deployments, and the steps that depend on one, to the maintainer."""
        left = self.with_dependents({step.id for step in self.steps if step.type == "deployment"})
        return self.with_steps([s.model_copy(update={"status": "for_maintainer"}) for s in self.steps if s.id in left])
