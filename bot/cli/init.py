"""`miracle init`: tries the project in the sandbox, and writes the workflow and the settings that worked."""

import os
from argparse import Namespace
from dataclasses import dataclass, field, replace
from pathlib import Path

from bot.adopt.checks import is_private
from bot.adopt.ci import WORKFLOW_PATH
from bot.adopt.facts import CiFacts, read_facts
from bot.adopt.proposal import Proposer, Values
from bot.adopt.steps import title_of
from bot.adopt.suite_checks import explain
from bot.adopt.trial import SetupTrial, Trials, can_be_tried, silent_ports
from bot.adopt.workflow import PLACEHOLDER, action_ref, as_yaml, write_settings, write_workflow
from bot.cli.arguments import overrides
from bot.cli.terminal import Terminal
from bot.config.settings import Settings
from bot.config.settings_file import SETTINGS_PATH, parse_settings
from bot.core.errors import MiracleError, SetupError
from bot.core.rendering import render
from bot.core.secrets import Secrets
from bot.core.text import counted
from bot.languages.ecosystem import MAX_BYTES
from bot.llm.endpoint import Endpoint
from bot.run.job import Progress
from bot.sandbox import open_sandbox
from bot.suites.execution import read_text
from bot.workspace import find_checkout, open_workspace, read_inside, write_inside


def init(options: Namespace) -> int:
    checkout, terminal = find_checkout(options.repo or Path.cwd()), Terminal()
    action, secrets = action_ref(options.action), Secrets.from_environment(os.environ)
    content = read_inside(checkout, SETTINGS_PATH, MAX_BYTES)
    current = parse_settings(content, SETTINGS_PATH)
    private = is_private(checkout, os.environ) if options.private is None else options.private

    def workflow(facts: CiFacts) -> str:
        return write_workflow(facts, one_job=bool(private), action=action, label=current.triggers.label)

    with open_workspace(checkout) as workspace:
        trials = Trials.of_clone(
            workspace, lambda message: terminal.progress(Progress("init", secrets.redact(message)))
        )
        settings = parse_settings(content, SETTINGS_PATH, overrides(options))
        facts = read_facts(checkout, trials.installs(settings), options.job)
        if not (options.dry_run or options.force):
            _refuse_to_replace(checkout, [workflow(facts), workflow(replace(facts, agent_steps=[]))])
        adoption = Adoption(trials, settings, facts, secrets, facts.settings)
        try:
            adoption.settle(runs=not options.no_run)
        finally:
            terminal.pause()
    values = _merged(adoption.values, _from_flags(options))
    files = {WORKFLOW_PATH: workflow(facts)}
    # The settings are the user's own work, so not even --force replaces them.
    has_settings = any(os.path.lexists(checkout / name) for name in (SETTINGS_PATH, ".github/miracle.yaml"))
    if values and not has_settings:
        files[SETTINGS_PATH] = write_settings(values, action)
    if options.dry_run:
        terminal.say("\n".join(f"--- # {path}\n{text}" for path, text in files.items()))
    else:
        files = _write(checkout, files)
    advice = render(
        "init/next_steps.txt",
        files=list(files),
        written=not options.dry_run,
        facts=facts,
        adoption=adoption,
        private=private,
        needs_owner=action == PLACEHOLDER,
        label=current.triggers.label,
        to_add=as_yaml(_lacking(values, current), 4) if has_settings else "",
    )
    terminal.say(f"\n{secrets.redact(advice)}")
    return 0


@dataclass
class Adoption:
    """Finds the settings that work. `values` are those to write."""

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
        key, url = (os.environ.get(name, "").strip() for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL"))
        ending = "With OPENAI_API_KEY set, `init` asks the model to find them."
        if key or url:
            self.trials.report(f"The rules were not enough, so {self.settings.model.name} is asked")
            try:
                model = Endpoint(self.settings.model, key, url, self.secrets)
                proposal = Proposer(self.trials, self._with({}), model, self.secrets, self._try, explain).ask(failed)
            except MiracleError as error:
                ending = f"The model could not be asked. {error}"
            else:
                asked = f"The model was asked, in {counted(proposal.usage.requests, 'request')}."
                ending = f"{asked} {proposal.ending}"
                if proposal.trial:
                    self.values = _merged(self.values, proposal.values)
                    self.tried.append(f"{asked} Its settings worked from a fresh clone. Read them before you commit.")
                    return proposal.trial
        if (
            failed.reports and not failed.lacks_dependencies
        ):  # It is set up, and its tests fail for reasons of their own.
            return failed
        raise SetupError(render("init/failed.txt", trial=failed, problem=explain(failed), ending=ending))

    def _try(self, proposed: Values) -> tuple[Settings, SetupTrial]:
        settings = self._with(proposed)
        return settings, self.trials.from_clone(settings, self.facts.agent_steps, self.facts.env, trusted=not proposed)

    def _with(self, proposed: Values) -> Settings:
        """The user's variables beat the CI's, and the model's settings beat both."""
        given = _merged(_merged(self.values, self.settings.model_dump(mode="json", exclude_unset=True)), proposed)
        return parse_settings(as_yaml(given).encode(), "The settings")

    def _silent_service(self, port: int) -> str:
        name = self.facts.ports.get(port)
        service = f"The service `{name}` ({self.facts.services[name]['image']})" if name else "A service"
        return f"{service}: nothing listens on port {port} here. Start it, and run `miracle doctor`."


def _merged(first: Values, second: Values) -> Values:
    merged = dict(first)
    for key, value in second.items():
        old = merged.get(key)
        if isinstance(old, dict) and isinstance(value, dict):
            value = _merged(old, value)
        merged[key] = (
            list(dict.fromkeys([*old, *value])) if isinstance(old, list) and isinstance(value, list) else value
        )
    return merged


def _from_flags(options: Namespace) -> Values:
    values: Values = {}
    for name, value in (overrides(options) | {"model.name": options.model}).items():  # Not the environment's model.
        if value:
            section, key = name.split(".")
            values.setdefault(section, {})[key] = value
    return values


def _refuse_to_replace(checkout: Path, ours: list[str]) -> None:
    lines = read_text(checkout, WORKFLOW_PATH).splitlines()
    if os.path.lexists(checkout / WORKFLOW_PATH) and lines not in [text.splitlines() for text in ours]:
        raise SetupError(
            f"{WORKFLOW_PATH} is there already, so nothing was written. "
            "Pass --force to replace it, or --dry-run to see the new one."
        )


def _write(checkout: Path, files: dict[str, str]) -> dict[str, str]:
    """Write and return the files that differ."""
    if os.path.lexists(checkout / (twin := WORKFLOW_PATH.replace(".yml", ".yaml"))):
        raise SetupError(
            f"{twin} is there already, so nothing was written. Remove it, or pass --dry-run to see the new one."
        )
    new = {path: text for path, text in files.items() if read_text(checkout, path).splitlines() != text.splitlines()}
    for path, text in new.items():
        write_inside(checkout, path, text.encode())
    return new


def _lacking(values: Values, current: Settings) -> Values:
    """The settings that the user's file does not have, or has otherwise. Its own variables stand."""
    lacking: Values = {"setup": values["setup"]} if values.get("setup", current.setup) != current.setup else {}
    for name, keys in ((name, keys) for name, keys in values.items() if name != "setup"):
        section = getattr(current, name)
        for key, value in keys.items():
            if isinstance(value, list):
                listed = {str(item).partition("=")[0] for item in getattr(section, key)}
                value = [item for item in value if str(item).partition("=")[0] not in listed]
            if value and value != getattr(section, key):
                lacking.setdefault(name, {})[key] = value
    return lacking
