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
    status: Literal["pending", "done", "for_maintainer"] = "pending"
    commands: tuple[str, ...] = ()
    seconds: float | None = None
    snapshot: str | None = None


class Plan(BaseModel, frozen=True):
    format: Literal[1] = 1
    kind: PlanKind
    understanding: str
    approach: str
    confidence: float = Field(ge=0, le=1)
    steps: tuple[Step, ...]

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

    def ordered_steps(self) -> list[Step]:
        by_id = {step.id: step for step in self.steps}
        return [by_id[name] for name in TopologicalSorter({step.id: step.needs for step in self.steps}).static_order()]
