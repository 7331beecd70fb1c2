"""`miracle init`: tries the project in the sandbox, and writes the workflow and the settings that worked."""

import os
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from bot.adopt.adoption import Adoption, merged
from bot.adopt.checks import is_private
from bot.adopt.ci import WORKFLOW_PATH
from bot.adopt.facts import CiFacts, read_facts
from bot.adopt.proposal import Values
from bot.adopt.trial import Trials
from bot.adopt.workflow import PLACEHOLDER, action_ref, as_yaml, write_settings, write_workflow
from bot.cli.arguments import overrides
from bot.cli.terminal import Terminal
from bot.config.settings import Settings
from bot.config.settings_file import SETTINGS_PATH, parse_settings
from bot.core.atomic import Content, change_files
from bot.core.errors import SetupError
from bot.core.rendering import render
from bot.core.secrets import Secrets
from bot.languages.ecosystem import MAX_BYTES
from bot.llm.access import read_accounts, secret_name
from bot.run.job import Progress
from bot.suites.execution import read_text
from bot.workspace import find_checkout, open_workspace, read_inside
from bot.workspace.files import resolve


def init(options: Namespace) -> int:
    checkout, terminal = find_checkout(options.repo or Path.cwd()), Terminal()
    action, secrets = action_ref(options.action), Secrets.from_environment(os.environ)
    content = read_inside(checkout, SETTINGS_PATH, MAX_BYTES)
    current = parse_settings(content, SETTINGS_PATH)
    private = is_private(checkout, os.environ) if options.private is None else options.private
    model = parse_settings(content, SETTINGS_PATH, {"model.name": options.model}).model
    secret = secret_name(model, *read_accounts(os.environ.get))

    def workflow(facts: CiFacts) -> str:
        return write_workflow(facts, one_job=bool(private), action=action, settings=current, secret=secret)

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
    values = merged(adoption.values, _from_flags(options))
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
        secret=secret,
        needs_owner=action == PLACEHOLDER,
        label=current.triggers.label,
        to_add=as_yaml(_lacking(values, current), 4) if has_settings else "",
    )
    terminal.say(f"\n{secrets.redact(advice)}")
    return 0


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
    places = {path: checkout / resolve(checkout, checkout, path, follow_last=False) for path in new}  # Never outside.
    change_files({places[path]: Content(text.encode()) for path, text in new.items()})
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
