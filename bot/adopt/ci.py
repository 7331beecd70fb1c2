"""The jobs in a project's GitHub workflows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from bot.config.yaml_file import YamlFile
from bot.core.errors import MiracleError, SetupError
from bot.languages.ecosystem import MAX_BYTES
from bot.suites.project import dig
from bot.workspace import read_inside

WORKFLOWS = ".github/workflows"
WORKFLOW_PATH = f"{WORKFLOWS}/miracle.yml"

Entry = dict[str, Any]  # A step or a service, as a workflow holds it.
# A whole table may be one expression, which only a run can work out.
Table = Annotated[dict[str, str], BeforeValidator(lambda value: {} if isinstance(value, str) else value)]


class WorkflowStep(BaseModel, frozen=True):
    name: str = ""
    condition: str = Field("true", alias="if")
    uses: str = ""
    inputs: Table = Field({}, alias="with")
    run: str = ""
    shell: str = ""
    directory: str = Field("", alias="working-directory")
    env: Table = {}


class JobContainer(BaseModel, frozen=True):
    image: str = ""
    env: Table = {}
    ports: tuple[str, ...] = ()
    volumes: tuple[str, ...] = ()
    options: str = ""
    credentials: Table = {}


Image = Annotated[JobContainer, BeforeValidator(lambda value: {"image": value} if isinstance(value, str) else value)]


class WorkflowJob(BaseModel, frozen=True):
    runs_on: Any = Field("", alias="runs-on")
    environment: Any = None
    strategy: Any = None
    container: Image | None = None
    services: dict[str, Image] = {}
    env: Table = {}
    defaults: dict[str, Table] = {}
    steps: tuple[WorkflowStep, ...] = ()
    uses: str = ""
    inputs: Table = Field({}, alias="with")


class Workflow(BaseModel, frozen=True):
    name: str = ""
    on: Any = None
    env: Table = {}
    defaults: dict[str, Table] = {}
    jobs: dict[str, WorkflowJob] = {}


class _Runs(BaseModel, frozen=True):
    steps: tuple[WorkflowStep, ...] = ()


class Action(BaseModel, frozen=True):
    inputs: Any = None
    runs: _Runs = _Runs()


@dataclass(frozen=True)
class CiJob:
    file: str
    key: str
    title: str  # What `workflow_run` calls the workflow that starts it.
    checks_changes: bool  # That workflow runs on pushes or pull requests.
    job: WorkflowJob
    workflow: Workflow
    caller: WorkflowJob | None = None  # For a job of a reusable workflow.

    def __str__(self) -> str:
        return f"{self.file}:{self.key}"


Shape = TypeVar("Shape", Workflow, Action)


def read_jobs(checkout: Path, *, with_ours: bool = False) -> tuple[list[CiJob], list[str]]:
    """The jobs, and a note on each file that cannot be read."""
    workflows, notes = {}, []
    for path in sorted((checkout / WORKFLOWS).glob("*.y*ml")):
        try:
            workflows[path.name] = _read(checkout, f"{WORKFLOWS}/{path.name}", Workflow)
        except MiracleError as error:
            notes.append(f"Passed over a workflow. {error}")
    if not with_ours:
        workflows.pop(Path(WORKFLOW_PATH).name, None)
    return list(_jobs(workflows)), notes


def read_action(checkout: Path, folder: str) -> Action:
    """A composite action of the project's own. Any other has no steps."""
    name = "action.yml" if (checkout / folder / "action.yml").exists() else "action.yaml"
    try:
        return _read(checkout, f"{folder}/{name}", Action)
    except MiracleError:
        return Action()


def default_inputs(declared: object) -> dict[str, str]:
    names = declared if isinstance(declared, dict) else {}
    return {name: str(dig(names, name, "default") or "") for name in names}


def _jobs(workflows: Mapping[str, Workflow]) -> Iterator[CiJob]:
    for file, workflow in workflows.items():
        title = workflow.name or f"{WORKFLOWS}/{file}"
        checks = "push" in str(workflow.on) or "pull_request" in str(workflow.on)
        for key, job in workflow.jobs.items():
            if called := workflows.get(job.uses.removeprefix(f"./{WORKFLOWS}/")):
                yield from (CiJob(file, key, title, checks, inner, called, job) for inner in called.jobs.values())
            else:
                yield CiJob(file, key, title, checks, job, workflow)


def _read(checkout: Path, path: str, shape: type[Shape]) -> Shape:
    values = YamlFile(path, lambda place: True).read(read_inside(checkout, path, MAX_BYTES) or b"", MAX_BYTES)
    try:
        return shape.model_validate(values or {})
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"])) or "the top"
        raise SetupError(f"{path} has a shape that GitHub does not take, at `{place}`.") from None
