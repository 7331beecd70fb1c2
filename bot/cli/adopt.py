"""The commands that help a project to adopt Miracle: `init` and `doctor`."""

import os
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bot.adopt.checks import Check, CheckStatus, check_model, check_token, check_workflow, is_private
from bot.adopt.ci import WORKFLOW_PATH
from bot.adopt.job_setup import find_setup
from bot.adopt.suite_checks import check_tests
from bot.adopt.workflow import PLACEHOLDER, action_ref, as_yaml, write_settings, write_workflow
from bot.cli.arguments import overrides, read_input
from bot.cli.terminal import Terminal
from bot.config.settings import Settings
from bot.config.settings_file import MAX_BYTES, SETTINGS_PATH, parse_settings
from bot.core.errors import SetupError
from bot.core.rendering import render
from bot.core.secrets import Secrets
from bot.core.text import counted
from bot.languages import ecosystem
from bot.workspace import find_checkout, read_committed, read_inside, write_inside

_STYLES = {CheckStatus.OK: "green", CheckStatus.NOTE: "yellow", CheckStatus.WRONG: "bold red"}


def init(options: Namespace) -> int:
    checkout, terminal = find_checkout(options.repo or Path.cwd()), Terminal()
    action = action_ref(options.action)
    current = parse_settings(read_inside(checkout, SETTINGS_PATH, ecosystem.MAX_BYTES), SETTINGS_PATH)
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
    if ecosystem.Folder(checkout).read(WORKFLOW_PATH).splitlines() == files[WORKFLOW_PATH].splitlines():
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


def doctor(options: Namespace) -> int:
    terminal, secrets = Terminal(), Secrets.from_environment(os.environ)
    wrong = 0
    for check in _checks(options, find_checkout(options.repo or Path.cwd()), secrets):
        first, *rest = secrets.redact(check.message).splitlines()
        terminal.say(f"{check.status:<6}{check.subject:<10}{first}", _STYLES[check.status])
        for line in rest:
            terminal.say(f"{'':<16}{line}")
        wrong += check.status is CheckStatus.WRONG
    terminal.say(f"\n{counted(wrong, 'thing')} to mend." if wrong else "\nNothing that Miracle needs is wrong.", "bold")
    return int(bool(wrong))


def _checks(options: Namespace, checkout: Path, secrets: Secrets) -> Iterator[Check]:
    settings = None
    try:
        settings, check = _settings(options, checkout)
    except SetupError as error:
        check = Check("settings", CheckStatus.WRONG, f"{error}\nThe model, the sandbox and the tests wait for this.")
    yield check
    yield check_workflow(checkout)
    if settings:
        yield from check_model(settings.model, os.environ, secrets)
    yield from check_token(checkout, os.environ)
    if settings:
        yield from check_tests(checkout, settings, comparing=options.compare)


def _settings(options: Namespace, checkout: Path) -> tuple[Settings, Check]:
    """Read the settings from disk and not from git, since people run `doctor` before they commit."""
    path, source = Path(options.config or checkout / SETTINGS_PATH), options.config or SETTINGS_PATH
    if not options.config and not path.exists():
        if path.with_suffix(".yaml").exists():
            raise SetupError(f"Miracle reads {SETTINGS_PATH}. Rename miracle.yaml, and commit it.")
        said = f"There is no {SETTINGS_PATH}, and none is needed."
        return parse_settings(None, source, overrides(options)), Check("settings", CheckStatus.OK, said)
    content = read_input(path, "--config", MAX_BYTES)
    settings = parse_settings(content, source, overrides(options))
    if not options.config and content.split() != (read_committed(checkout, "HEAD", SETTINGS_PATH) or b"").split():
        said = f"{source} is valid. Commit it: only then do other commands use it."
        return settings, Check("settings", CheckStatus.NOTE, said)
    return settings, Check("settings", CheckStatus.OK, f"{source} is valid.")
