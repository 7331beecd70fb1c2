"""What a project's CI declares: toolchains, system packages, services and variables. None of its scripts is copied."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

from bot.adopt import variables
from bot.adopt.ci import CiJob, Entry, JobContainer, WorkflowStep, read_jobs
from bot.adopt.compose import compose_services
from bot.adopt.context import context_of, steps_that_run
from bot.adopt.expressions import Partial, Unknown, text
from bot.adopt.main_job import main_job, named_job, test_steps
from bot.adopt.steps import copied_steps
from bot.adopt.variables import MIRACLES_OWN, resolved_or, resolved_table
from bot.core import shell
from bot.languages.installer import Installer
from bot.languages.installs import Install
from bot.languages.manifests import SETUP_ACTIONS

COPILOT_JOB = "copilot-setup-steps"
_TOOLCHAIN_INPUTS = re.compile(r"\w+-version(-file)?|distribution|allow-prereleases|toolchain|components|extensions")
_CHECKOUT_INPUTS = ("submodules", "fetch-depth", "fetch-tags", "lfs")
_PACKAGE = re.compile(r"[a-z0-9][a-z0-9+.-]+(=[\w.+:~-]+)?")
_APT_OPTION = re.compile(r"-[tco]|--target-release|--option")  # These take a value.

Steps = Sequence[tuple[WorkflowStep, Partial]]


@dataclass
class CiFacts:
    source: str = ""  # The job that they come from, if any.
    watched: str = ""  # The name of that job's workflow.
    runner: str = "ubuntu-latest"
    checkout: dict[str, str] = field(default_factory=dict)
    toolchains: dict[str, Entry] = field(default_factory=dict)  # Steps, by their action's name.
    packages: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    services: dict[str, Entry] = field(default_factory=dict)
    agent_steps: list[Entry] = field(default_factory=list)  # Those that the project wrote for coding agents.
    notes: list[str] = field(default_factory=list)

    @property
    def steps(self) -> list[Entry]:
        install = f"sudo apt-get update && sudo apt-get install --yes {' '.join(dict.fromkeys(self.packages))}"
        return [*self.toolchains.values(), *([{"run": install}] if self.packages else []), *self.agent_steps]

    @property
    def job_env(self) -> dict[str, str]:
        """Most variables are only in the settings, so that local runs have them too."""
        needed = {name: value for name, value in self.env.items() if self.agent_steps or "${{" in value}
        return {name: value for name, value in needed.items() if not MIRACLES_OWN.fullmatch(name)}

    @property
    def ports(self) -> dict[int, str]:
        """The service on each port."""
        pairs = ((pair, name) for name, service in self.services.items() for pair in service.get("ports", ()))
        return {port: name for pair, name in pairs if 0 < (port := int(pair.partition(":")[0])) < 2**16}

    @property
    def settings(self) -> dict[str, Any]:
        entries = (name if "${{" in value else f"{name}={value}" for name, value in self.env.items())
        sandbox = {
            "env": [entry for entry in entries if not MIRACLES_OWN.fullmatch(entry)],
            "ports": sorted(self.ports),
        }
        return {"sandbox": given} if (given := {key: value for key, value in sandbox.items() if value}) else {}


def read_facts(checkout: Path, installs: Sequence[Install], wanted_job: str | None) -> CiFacts:
    jobs, notes = read_jobs(checkout)
    twins = (ci.file for ci in jobs if "issue_comment" in str(ci.workflow.on) and "/miracle@" in str(ci.job.steps))
    facts = CiFacts(
        notes=[*notes, *(f"{file} runs Miracle on comments too. Keep only one of the two." for file in twins)]
    )
    installer = installs[0].installer if installs else None
    for install in installs:
        facts.env |= {
            k: v for k, v in install.installer.variables(install.project).items() if variables.matters_to_tests(k)
        }
    if ci := named_job(jobs, wanted_job, installer) if wanted_job else main_job(jobs, installer):
        facts.watched = ci.title
        _add_job(facts, ci, checkout, installer)
    if agents := None if wanted_job else next((ci for ci in jobs if ci.key == COPILOT_JOB), None):
        _add_job(facts, agents, checkout, installer)
        facts.agent_steps = copied_steps(agents, checkout, facts.notes)
    for install in installs:
        if (action := install.installer.action) and action.release:  # Hosted runners have the other toolchains.
            inputs = install.installer.action_inputs(install.project)
            facts.toolchains.setdefault(action.name, {"uses": action.uses, "with": inputs})
    return facts


def _add_job(facts: CiFacts, ci: CiJob, checkout: Path, installer: Installer | None) -> None:
    context = context_of(ci)
    steps = list(steps_that_run(ci.job.steps, context, checkout))
    facts.source = str(ci)
    if (runner := resolved_or("", text(ci.job.runs_on), context)) in ("ubuntu-22.04", "ubuntu-24.04"):
        facts.runner = runner  # System packages have other names from release to release.
    for step, own in steps:
        _add_action(facts, step, own)
    if ci.key != COPILOT_JOB:  # Its steps are kept whole.
        facts.packages += _system_packages(steps)
    scripts = "\n".join(step.run for step, _ in steps)
    _add_services(facts, {**compose_services(checkout, scripts), **ci.job.services}, context)
    for name, value in _test_variables(steps, installer, context).items():
        if isinstance(value, Unknown):
            facts.notes.append(f"Left out the variable {name}: {value}.")
        else:
            facts.env[name] = variables.on_localhost(name, value, facts.services) if ci.job.container else value
    if ci.job.container:
        _add_image(facts, resolved_or("", ci.job.container.image, context))
        facts.notes.append("CI runs in a container. Miracle's job runs on the runner, with its services on localhost.")


def _add_action(facts: CiFacts, step: WorkflowStep, context: Partial) -> None:
    name = step.uses.partition("@")[0].lower()
    inputs = {k: value for k, value in resolved_table(step.inputs, context).items() if isinstance(value, str) and value}
    if name == "actions/checkout" and "repository" not in step.inputs:
        facts.checkout |= {key: inputs[key] for key in _CHECKOUT_INPUTS if key in inputs}
    for action in (each for each in SETUP_ACTIONS.values() if each.stands_for(name)):
        wanted = _TOOLCHAIN_INPUTS.pattern if name == action.name else action.version_input
        given = {key: value for key, value in inputs.items() if re.fullmatch(wanted, key)}
        if not action.release:
            facts.toolchains[action.name] = {"uses": step.uses} | ({"with": given} if given else {})
        elif any(key.startswith(action.version_input) for key in given):
            # Miracle's pin replaces the project's, because old releases of these actions no longer run.
            facts.toolchains[action.name] = {"uses": action.uses, "with": {**action.required_inputs, **given}}


def _add_image(facts: CiFacts, image: str) -> None:
    """An official image, such as `node:20`, says which toolchain the job has."""
    for action in (each for each in SETUP_ACTIONS.values() if each.release):
        if found := re.match(rf"{action.version_input.removesuffix('-version')}(?:lang)?:([\d.]+)", image):
            facts.toolchains.setdefault(action.name, {"uses": action.uses, "with": {action.version_input: found[1]}})


def _system_packages(steps: Steps) -> Iterator[str]:
    for step, context in steps:
        listed = step.inputs.get("packages", "") if "apt" in step.uses else ""
        words = resolved_or("", listed, context).split()
        for command in shell.steps("\n".join(resolved_or("", line, context) for line in step.run.splitlines())):
            if "install" in command and not {"apt", "apt-get"}.isdisjoint(command[: command.index("install")]):
                pairs = pairwise(map(shell.unquoted, command[command.index("install") :]))
                words += (word for last, word in pairs if not _APT_OPTION.fullmatch(last))
        yield from filter(_PACKAGE.fullmatch, words)


def _add_services(facts: CiFacts, services: Mapping[str, JobContainer], context: Partial) -> None:
    for name, service in services.items():
        try:
            if "image" in (entry := variables.service_entry(service, context)):
                facts.services[name] = entry
        except Unknown as unknown:
            facts.notes.append(f"Left out the service `{name}`: {unknown}.")


def _test_variables(steps: Steps, installer: Installer | None, context: Partial) -> dict[str, str | Unknown]:
    """The job's variables, and those of its first test step."""
    testing = test_steps([step for step, _ in steps], installer)[:1]
    env = next((own["env"] for step, own in steps if step in testing), context["env"])
    return {name: value for name, value in env.items() if variables.matters_to_tests(name)}
