"""Finds the settings with which a project works: by the rules, and then with the model."""

import os
from dataclasses import dataclass, field

from bot.adopt.facts import CiFacts
from bot.adopt.proposal import Proposer, Values
from bot.adopt.steps import title_of
from bot.adopt.suite_checks import explain
from bot.adopt.trial import SetupTrial, Trials, can_be_tried, silent_ports
from bot.adopt.workflow import as_yaml
from bot.config.settings import Settings
from bot.config.settings_file import parse_settings
from bot.core.errors import MiracleError, SetupError
from bot.core.rendering import render
from bot.core.secrets import Secrets
from bot.core.text import counted
from bot.llm.access import read_accounts, with_default_model
from bot.llm.endpoint import Endpoint
from bot.sandbox import open_sandbox


@dataclass
class Adoption:
    """`values` are the settings to write."""

    trials: Trials
    settings: Settings
    facts: CiFacts
    secrets: Secrets
    values: Values
    tried: list[str] = field(default_factory=list)  # Lines for the user.
    untried: list[str] = field(default_factory=list)

    def settle(self, *, runs: bool) -> None:
        """Raises `SetupError` if nothing works."""
        if why := self._why_not_run() if runs else "You passed --no-run.":
            self.untried.append(f"The whole set-up: nothing was run. {why} `miracle doctor` tries it.")
            return
        trial = self._by_rules()
        silent = silent_ports(self._with({}).sandbox.ports)
        waits_for_service = bool(silent) and not (trial.failure or trial.run.cannot_start)
        if not (trial.works or waits_for_service):
            trial = self._by_model(trial)
        self.tried += [f"Installed with `{command}`." for command in trial.commands]
        self.tried += explain(trial).splitlines() if trial.has_tests else ["There are no tests yet."]
        self.untried += [self._silent_service(port) for port in silent]
        if steps := [f"`{title_of(step)}`" for step in self.facts.steps if not can_be_tried(step)]:
            self.untried.append(f"What only a runner can run: {', '.join(steps)}. This machine's tools stood in.")

    def _why_not_run(self) -> str:
        try:
            with open_sandbox(self.settings.sandbox, self.trials.workspace.checkout):
                return ""
        except SetupError as error:
            return str(error)

    def _by_rules(self) -> SetupTrial:
        """With the project's steps for coding agents, or else without them."""
        facts, (settings, trial) = self.facts, self._try({})
        if trial.works or not facts.agent_steps:
            return trial
        if (without := self.trials.from_clone(settings, (), facts.env)).works:
            facts.notes.append(f"Left out the steps of {facts.source}. {explain(trial).splitlines()[0]}")
            facts.agent_steps = []
            return without
        return trial

    def _by_model(self, failed: SetupTrial) -> SetupTrial:
        general, anthropic = read_accounts(os.environ.get)
        chosen = with_default_model(self.settings.model, general, anthropic)
        ending = "With OPENAI_API_KEY or ANTHROPIC_API_KEY set, `init` asks the model to find them."
        if general or anthropic:
            self.trials.report(f"The rules were not enough, so {chosen.name} is asked")
            try:
                model = Endpoint(chosen, general.key, general.url, self.secrets, anthropic)
                settings = self._with({}).model_copy(update={"model": chosen})
                proposal = Proposer(self.trials, settings, model, self.secrets, self._try, explain).ask(failed)
            except MiracleError as error:
                ending = f"The model could not be asked. {error}"
            else:
                asked = f"The model was asked, in {counted(proposal.usage.requests, 'request')}."
                ending = f"{asked} {proposal.ending}"
                if proposal.trial:
                    self.values = merged(self.values, proposal.values)
                    self.tried.append(f"{asked} Its settings worked from a fresh clone. Read them before you commit.")
                    return proposal.trial
        if failed.reports and not failed.lacks_dependencies:
            return failed  # It is set up, and its tests fail for reasons of their own.
        raise SetupError(render("init/failed.txt", trial=failed, problem=explain(failed), ending=ending))

    def _try(self, proposed: Values) -> tuple[Settings, SetupTrial]:
        settings = self._with(proposed)
        return settings, self.trials.from_clone(settings, self.facts.agent_steps, self.facts.env, trusted=not proposed)

    def _with(self, proposed: Values) -> Settings:
        """The user's variables beat the CI's, and the model's settings beat both."""
        given = merged(merged(self.values, self.settings.model_dump(mode="json", exclude_unset=True)), proposed)
        return parse_settings(as_yaml(given).encode(), "The settings")

    def _silent_service(self, port: int) -> str:
        name = self.facts.ports.get(port)
        service = f"The service `{name}` ({self.facts.services[name]['image']})" if name else "A service"
        return f"{service}: nothing listens on port {port} here. Start it, and run `miracle doctor`."


def merged(first: Values, second: Values) -> Values:
    result = dict(first)
    for key, value in second.items():
        old = result.get(key)
        if isinstance(old, dict) and isinstance(value, dict):
            value = merged(old, value)
        result[key] = (
            list(dict.fromkeys([*old, *value])) if isinstance(old, list) and isinstance(value, list) else value
        )
    return result
