"""Running a task's states on the shell project, without the start-up of a whole command.

All tests of a file share one real workspace, sandbox and prover. Each run gets a new checkpoint and a clean working
copy. Use the fixture `miracle` instead to test flags or resuming, or to change the project.
"""

import json
from contextlib import closing
from dataclasses import dataclass, replace

import pytest
import yaml

from bot.agent.tools import current_tree
from bot.agent.work import RunContext, Stop, Work
from bot.config.plan_file import plan_as_task, read_plan
from bot.config.settings_file import parse_settings
from bot.core.errors import MiracleError
from bot.core.secrets import Secrets
from bot.core.task import Task
from bot.llm.endpoint import Endpoint
from bot.proof import Prover
from bot.run.budget import Budget
from bot.run.checkpoint import Checkpoint
from bot.run.job import Job
from bot.run.outputs import RunLog
from bot.run.results import final_result
from bot.run.states import TaskRun, run_states
from bot.sandbox import open_sandbox
from bot.workspace import open_workspace
from tests.support.command import KEY, Ran
from tests.support.github_project import SETTINGS, SHELL_CALC
from tests.support.programs import require
from tests.support.projects import ISSUE, make_repository


def shell_settings(changes=None):
    return parse_settings(json.dumps(yaml.safe_load(SETTINGS) | (changes or {})).encode(), "settings")


@pytest.fixture(scope="module")
def shared_context(tmp_path_factory):
    require("bwrap")
    checkout, settings = make_repository(tmp_path_factory.mktemp("calc"), SHELL_CALC), shell_settings()
    with open_workspace(checkout) as workspace, open_sandbox(settings.sandbox, checkout) as sandbox:
        base = workspace.tracked_tree()
        with closing(Prover(workspace, sandbox, settings, base, None, lambda message: None)) as prover:
            yield RunContext(
                task=ISSUE,
                settings=settings,
                secrets=Secrets([KEY]),
                workspace=workspace,
                sandbox=sandbox,
                prover=prover,
                working_copy=workspace.working_copy(base, prover.environment),
                base=base,
                start=base,
                budget=None,
                approved=frozenset(),
                report=None,
            )
            workspace.stop()


@pytest.fixture
def runner(shared_context, model, tmp_path):
    return TaskRunner(shared_context, model, tmp_path)


@dataclass
class RanTask(Ran):
    context: RunContext

    def patched(self, path):
        """The file's text once the patch is applied."""
        workspace = self.context.workspace
        tree = workspace.apply(self.context.start, (self.out / "patch.diff").read_bytes())
        return workspace.read(tree, path).decode()


@dataclass
class TaskRunner:
    context: RunContext
    model: object
    folder: object

    def fix(self, *replies, settings=None):
        self.model.script(*replies)
        return self._run(Task(ISSUE), shell_settings(settings))

    def carry_out(self, *steps):
        plan = read_plan(json.dumps({"steps": steps}).encode(), "plan")
        return self._run(Task(plan_as_task(plan), plan=plan), shell_settings())

    def _run(self, task, settings):
        shared, lines = self.context, []
        workspace, working_copy, base = shared.workspace, shared.working_copy, shared.base
        working_copy.restore(base)
        job = Job(workspace.checkout, self.folder / "out", self.folder, settings, shared.secrets, progress=lines.append)
        checkpoint = Checkpoint(task=task.text, base=base, start=base, work=Work.starting_at(workspace, base, None))
        if task.plan:
            checkpoint.work.adopt(task.plan)
        run_log = RunLog(job)
        endpoint = Endpoint(settings.model, KEY, self.model.url, shared.secrets)
        budget = Budget(job, endpoint, checkpoint, workspace, working_copy, run_log.began)
        context = replace(shared, task=task.text, settings=settings, budget=budget, report=run_log.report)
        ending = None
        try:
            run_states(TaskRun(task, context, budget, checkpoint, run_log))
        except (Stop, MiracleError) as error:
            ending = error
        result = run_log.finish(final_result(checkpoint, ending, workspace, current_tree(context, checkpoint.work)))
        return RanTask(result.exit_code, job.out, "\n".join(line.message for line in lines), context)
