"""`miracle doctor`: checks the settings, the model, the token, the sandbox and the tests."""

import os
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from bot.adopt.checks import Check, CheckStatus, check_model, check_token, check_workflow
from bot.adopt.suite_checks import check_tests
from bot.cli.arguments import overrides, read_input
from bot.cli.terminal import Terminal
from bot.config.settings import Settings
from bot.config.settings_file import MAX_BYTES, SETTINGS_PATH, parse_settings
from bot.core.errors import SetupError
from bot.core.secrets import Secrets
from bot.core.text import counted
from bot.run.job import Progress
from bot.workspace import find_checkout, read_committed

_STYLES = {CheckStatus.OK: "green", CheckStatus.NOTE: "yellow", CheckStatus.WRONG: "bold red"}


def doctor(options: Namespace) -> int:
    terminal, secrets = Terminal(), Secrets.from_environment(os.environ)
    wrong = 0
    for check in _checks(options, find_checkout(options.repo or Path.cwd()), secrets, terminal):
        terminal.pause()
        first, *rest = secrets.redact(check.message).splitlines()
        terminal.say(f"{check.status:<6}{check.subject:<10}{first}", _STYLES[check.status])
        for line in rest:
            terminal.say(f"{'':<16}{line}")
        wrong += check.status is CheckStatus.WRONG
    terminal.say(f"\n{counted(wrong, 'thing')} to mend." if wrong else "\nNothing that Miracle needs is wrong.", "bold")
    return int(bool(wrong))


def _checks(options: Namespace, checkout: Path, secrets: Secrets, terminal: Terminal) -> Iterator[Check]:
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
        yield from check_tests(
            checkout, settings, lambda line: terminal.progress(Progress("", secrets.redact(line))), options.compare
        )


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
