"""What the commands share: a job on a local checkout."""

import os
import tempfile
from argparse import Namespace
from pathlib import Path

from bot.cli.arguments import overrides, read_input
from bot.cli.terminal import Terminal
from bot.config.settings import Settings
from bot.config.settings_file import MAX_BYTES, SETTINGS_PATH, parse_settings
from bot.core.errors import SetupError
from bot.core.secrets import Secrets
from bot.memory import local_memory
from bot.run.job import Job, user_folder
from bot.workspace import find_checkout, read_committed


def local_job(options: Namespace, terminal: Terminal, out: Path | None = None, checkout: Path | None = None) -> Job:
    """Build a job from the flags and the environment. Its `state` is the parent of every task's state folder."""
    checkout = find_checkout(checkout or options.repo or Path.cwd())
    settings, secrets = _settings(options, checkout, terminal), Secrets.from_environment(os.environ)
    state = user_folder("XDG_STATE_HOME", ".local/state")
    return Job(
        checkout=checkout,
        settings=settings,
        out=out or output_folder(options.out),
        state=state,
        secrets=secrets,
        progress=terminal.progress,
        warn=terminal.progress,
        bar=terminal.bar if terminal.is_live else None,
        memory=local_memory(checkout, settings.memory, secrets, state),
    ).with_accounts(os.environ.get)


def output_folder(chosen: Path | None) -> Path:
    try:
        out = chosen.resolve() if chosen else Path(tempfile.mkdtemp(prefix="miracle-"))
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(f"The folder for the results cannot be made ({error}). Choose another with --out.") from None
    return out


def _settings(options: Namespace, checkout: Path, terminal: Terminal) -> Settings:
    if options.config:
        content = read_input(Path(options.config), "--config", MAX_BYTES)
        return parse_settings(content, options.config, overrides(options))
    committed = read_committed(checkout, options.base if options.command == "verify" else "HEAD", SETTINGS_PATH)
    on_disk = checkout / SETTINGS_PATH
    if on_disk.is_file() and on_disk.read_bytes().split() != (committed or b"").split():
        terminal.say(f"Settings come from the base commit. To use {SETTINGS_PATH} as it is now, pass it to --config.")
    if committed is None and on_disk.with_suffix(".yaml").exists():
        raise SetupError(f"Miracle reads {SETTINGS_PATH}. Rename miracle.yaml, and commit it.")
    return parse_settings(committed, SETTINGS_PATH, overrides(options))
