"""`miracle init`."""

import os
from argparse import Namespace
from pathlib import Path
from typing import Any

from bot.adopt.checks import is_private
from bot.adopt.ci import WORKFLOW_PATH
from bot.adopt.job_setup import find_setup
from bot.adopt.workflow import PLACEHOLDER, action_ref, as_yaml, write_settings, write_workflow
from bot.cli.arguments import overrides
from bot.cli.terminal import Terminal
from bot.config.settings import Settings
from bot.config.settings_file import SETTINGS_PATH, parse_settings
from bot.core.errors import SetupError
from bot.core.rendering import render
from bot.languages.ecosystem import MAX_BYTES, Folder
from bot.workspace import find_checkout, read_inside, write_inside


def init(options: Namespace) -> int:
    checkout, terminal = find_checkout(options.repo or Path.cwd()), Terminal()
    action = action_ref(options.action)
    current = parse_settings(read_inside(checkout, SETTINGS_PATH, MAX_BYTES), SETTINGS_PATH)
    recipe, settings = find_setup(checkout, options.job)
    for name, value in (overrides(options) | {"model.name": options.model}).items():  # Not the environment's model.
        if value:
            section, key = name.split(".")
            settings.setdefault(section, {})[key] = value
    private = is_private(checkout, os.environ) if options.private is None else options.private
    files = {WORKFLOW_PATH: write_workflow(recipe, one_job=bool(private), action=action, label=current.triggers.label)}
    # The settings are the user's own work, so not even --force replaces them.
    has_settings = any(os.path.lexists(checkout / name) for name in (SETTINGS_PATH, ".github/miracle.yaml"))
    if settings and not has_settings:
        files[SETTINGS_PATH] = write_settings(settings, action)
    if options.dry_run:
        terminal.say("\n".join(f"--- # {path}\n{text}" for path, text in files.items()))
    else:
        files = _unwritten(checkout, files, options.force)
        for path, text in files.items():
            write_inside(checkout, path, text.encode())
    advice = render(
        "init/next_steps.txt",
        files=list(files),
        written=not options.dry_run,
        recipe=recipe,
        private=private,
        needs_owner=action == PLACEHOLDER,
        label=current.triggers.label,
        to_add=as_yaml(_lacking(settings, current), 4) if has_settings else "",
    )
    terminal.say(advice)
    return 0


def _unwritten(checkout: Path, files: dict[str, str], force: bool) -> dict[str, str]:
    """The files that still need writing. A workflow with other contents is replaced only with `force`."""
    if os.path.lexists(checkout / (twin := WORKFLOW_PATH.replace(".yml", ".yaml"))):
        raise SetupError(
            f"{twin} is there already, so nothing was written. Remove it, or pass --dry-run to see the new one."
        )
    if Folder(checkout).read(WORKFLOW_PATH).splitlines() == files[WORKFLOW_PATH].splitlines():
        return {path: text for path, text in files.items() if path != WORKFLOW_PATH}
    if os.path.lexists(checkout / WORKFLOW_PATH) and not force:
        raise SetupError(
            f"{WORKFLOW_PATH} is there already, so nothing was written. "
            "Pass --force to replace it, or --dry-run to see the new one."
        )
    return files


def _lacking(settings: dict[str, Any], current: Settings) -> dict[str, Any]:
    """The settings that the user's file leaves at their default, or leaves out of a list."""
    lacking: dict[str, Any] = {}
    for name, keys in settings.items():
        section = getattr(current, name)
        for key, value in keys.items():
            if isinstance(value, list):
                listed = {str(item).partition("=")[0] for item in getattr(section, key)}
                value = [item for item in value if str(item).partition("=")[0] not in listed]
            if value and (isinstance(value, list) or key not in section.model_fields_set):
                lacking.setdefault(name, {})[key] = value
    return lacking
