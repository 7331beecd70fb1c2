"""Asks the model for settings, where the rules cannot set a project up. Code then tries them from nothing."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from bot.adopt.trial import SetupTrial, Trials
from bot.agent.calls import MAX_TIMEOUT, Call, GiveUp, Refusal, Run, describe, parse
from bot.config.settings import Settings
from bot.core.errors import SetupError
from bot.core.rendering import render
from bot.core.result import Usage
from bot.core.sandbox_dirs import SandboxDirs
from bot.core.secrets import Secrets
from bot.core.text import excerpt, one_line
from bot.guard.commands import assess_command
from bot.languages.discovery import project_runner
from bot.languages.manifests import is_manifest
from bot.llm.protocol import Item, Message, Model, ToolCall, ToolResult
from bot.proof.setup import SetupShell
from bot.sandbox import open_sandbox
from bot.suites import Status
from bot.suites.project import Project

MOST_REQUESTS = 12
MOST_DOLLARS = 0.5
_SHOWN_OUTPUT = 6000
_SHOWN_PATHS = 300
_GUIDES = re.compile(
    r"(?i)(README|CONTRIBUTING|HACKING|DEVELOP\w*)(\.\w+)?|(GNU)?Makefile|\.github/workflows/.*(ci|test).*"
)

Values = dict[str, Any]  # Settings, as a file holds them.


class SubmitSettings(Call, frozen=True):
    """Propose settings. They are tried on a fresh clone, and you are told if the tests did not report."""

    setup: str = ""
    test_command: str = ""
    test_directory: str = ""
    env: list[str] = []  # noqa: RUF012 - pydantic copies it.

    @property
    def values(self) -> Values:
        test = {"command": self.test_command, "directory": "" if self.test_directory == "." else self.test_directory}
        sections: Values = {"test": test, "sandbox": {"env": self.env}}
        given = {name: {key: value for key, value in keys.items() if value} for name, keys in sections.items()}
        return {name: value for name, value in ({"setup": self.setup} | given).items() if value}


_RUN = "Run a shell command in a clone's root, with the network. Files and HOME last between calls. At most 300 s."
_TOOLS = [replace(describe(Run), description=_RUN), describe(SubmitSettings), describe(GiveUp)]


@dataclass
class Proposal:
    values: Values = field(default_factory=dict)
    trial: SetupTrial | None = None  # Set once settings have worked.
    ending: str = ""  # Why there are none.
    usage: Usage = field(default_factory=Usage)


@dataclass
class Proposer:
    trials: Trials
    settings: Settings
    model: Model
    secrets: Secrets
    try_values: Callable[[Values], tuple[Settings, SetupTrial]]
    explain: Callable[[SetupTrial], str]

    def ask(self, failed: SetupTrial) -> Proposal:
        workspace, tree, budget = self.trials.workspace, self.trials.tree, self.settings.budget
        deadline, proposal = time.monotonic() + budget.minutes * 60, Proposal()
        conversation: list[Item] = [
            Message(role="system", text=render("prompts/setup.md", requests=self._most_requests)),
            Message(text=self.secrets.redact(self._briefing(failed))),
        ]
        with (
            open_sandbox(self.settings.sandbox, workspace.checkout) as sandbox,
            workspace.fresh(tree, workspace.environment(tree, fresh_clone=True)) as dirs,
        ):
            quick = self.settings.model_copy(update={"budget": budget.model_copy(update={"minutes": MAX_TIMEOUT / 60})})
            shell = SetupShell(sandbox, quick, workspace.checkout)
            while not (proposal.trial or proposal.ending):
                usage, seconds = proposal.usage, deadline - time.monotonic()
                is_spent = (usage.cost_usd or 0) >= min(MOST_DOLLARS, budget.cost_usd) or seconds <= 0
                if is_spent or usage.requests >= self._most_requests:
                    return replace(proposal, ending="It found no settings that work within its budget.")
                reply = self.model.reply(self.settings.model.name, conversation, _TOOLS, seconds)
                proposal.usage += reply.usage
                conversation.append(reply)
                for call in reply.calls:
                    if not (proposal.trial or proposal.ending):
                        answer = self.secrets.redact(self._answer(call, proposal, shell, dirs))
                        conversation.append(ToolResult(call_id=call.id, text=answer))
                if not reply.calls:
                    conversation.append(Message(text="Call a tool: run, submit_settings or give_up."))
        return proposal

    @property
    def _most_requests(self) -> int:
        return min(MOST_REQUESTS, self.settings.budget.requests)

    def _briefing(self, failed: SetupTrial) -> str:
        project = Project(self.trials.workspace, self.trials.tree, self.settings.test).at(".")
        paths = sorted(project.paths, key=lambda path: (path.count("/"), path))
        manifests = list(filter(is_manifest, paths))[:2]
        guides = {path: project.read(path) for path in [*manifests, *filter(_GUIDES.fullmatch, paths)]}
        facts = {"paths": paths[:_SHOWN_PATHS], "total": len(paths), "guides": dict(list(guides.items())[:6])}
        return render("prompts/setup_task.md", tried=failed.commands, problem=self._problem(failed), **facts)

    def _problem(self, trial: SetupTrial) -> str:
        return f"{self.explain(trial)}\n{excerpt(trial.run.output, _SHOWN_OUTPUT // 2)}".strip()

    def _answer(self, call: ToolCall, proposal: Proposal, shell: SetupShell, dirs: SandboxDirs) -> str:
        try:
            parsed = parse(call, (Run, SubmitSettings, GiveUp))
            if isinstance(parsed, GiveUp):
                proposal.ending = f"It gave up: {one_line(parsed.reason, 500)}"
                return ""
            if isinstance(parsed, SubmitSettings):
                return self._rerun(parsed, proposal)
            assert isinstance(parsed, Run)
            self._guard(parsed.command)
            self.trials.report(f"The model tries: {parsed.command}")
            finished = shell.run(parsed.command, dirs, trusted=False)
            return f"Exit code {finished.exit_code}.\n{excerpt(finished.output, _SHOWN_OUTPUT)}"
        except (Refusal, SetupError) as refusal:
            return f"Refused: {refusal}"

    def _guard(self, command: str) -> None:
        """The network is the one risk that is allowed here."""
        assessment = assess_command(command, self.settings.guardrails)
        risks = [each.request for each in assessment.approvals if each.kind != "network"]
        if reasons := [*(each.message for each in assessment.refusals), *risks]:
            raise Refusal(reasons[0])

    def _rerun(self, submitted: SubmitSettings, proposal: Proposal) -> str:
        if any("=" not in entry for entry in submitted.env):  # A bare name would pass a variable of the user's in.
            raise Refusal("write each entry of `env` as NAME=value.")
        self._guard(f"{submitted.setup}\n{submitted.test_command}")
        self.trials.report("Trying the model's settings on a fresh clone")
        settings, trial = self.try_values(submitted.values)
        if not trial.works or not trial.reports:
            return f"That did not work on a fresh clone.\n{self._problem(trial)}"
        if self._passes_without_the_code(settings, trial):
            return (
                "Those tests pass with the project's files deleted. The test command must build and test those files."
            )
        proposal.values, proposal.trial = submitted.values, trial
        return "Kept."

    def _passes_without_the_code(self, settings: Settings, trial: SetupTrial) -> bool:
        """A command that only writes a report would make every later proof worthless."""
        workspace, tree = self.trials.workspace, self.trials.tree
        with (
            open_sandbox(settings.sandbox, workspace.checkout) as sandbox,
            workspace.fresh(workspace.empty_tree, trial.environment) as dirs,
        ):
            run = project_runner(workspace, tree, settings, sandbox).run(dirs)
        return sum(case.status is Status.PASSED for case in run.cases.values()) >= trial.counts[Status.PASSED]
