"""`miracle event`. Until it knows that an event may be for Miracle, it imports only the standard library."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from bot.errors import MiracleError, SetupError
from bot.github.git import ask_git
from bot.github.options import DEFAULT_CONFIG, MODES, Options
from bot.github.runner import Runner
from bot.github.skipped import report_skip
from bot.github.trigger import Skip, Trigger, read_trigger, screen

if TYPE_CHECKING:
    from bot.github.endings import Ending


def handle_event(
    environ: Mapping[str, str],
    *,
    mode: str,
    issue: int | None,
    config: str | None,
    out: Path | None,
    overrides: Mapping[str, object],
) -> int:
    """Returns the exit code."""
    runner, options = Runner(environ, out), Options(mode.strip().lower() or "all", config or None, overrides)
    try:
        # The folder may be an artifact, and no output is to be written through a link in it.
        for link in filter(Path.is_symlink, runner.out.glob("*")):
            link.unlink()
        return _handle(runner, options, issue)
    except OSError as error:
        runner.annotate("error", f"The results cannot be written to {runner.out}: {error}")
        return 1


def _handle(runner: Runner, options: Options, issue: int | None) -> int:
    try:
        trigger = _trigger(runner, options, issue)
        from bot.github.conclude import conclude

        return conclude(runner, options.mode, lambda: _respond(runner, options, trigger))
    except Skip as skip:
        report_skip(runner, str(skip))
        return 0


def _trigger(runner: Runner, options: Options, issue: int | None) -> Trigger | MiracleError:
    try:
        if options.mode not in MODES:
            raise SetupError(f"There is no mode `{options.mode}`. Choose from {', '.join(MODES)}.")
        name, actor = runner.require("GITHUB_EVENT_NAME"), runner.variable("GITHUB_ACTOR")
        trigger = read_trigger(name, runner.payload, mode=options.mode, issue=issue, actor=actor)
    except MiracleError as error:
        return error
    path = options.config or DEFAULT_CONFIG
    # The publish job has no checkout to look in.
    if options.mode != "publish" and not Path(path).is_absolute():
        screen(trigger, lambda: ask_git(runner.workspace, "cat-file", "blob", f"HEAD:./{path}") or "")
    return trigger


def _respond(runner: Runner, options: Options, trigger: Trigger | MiracleError) -> "Ending":
    if isinstance(trigger, MiracleError):
        raise trigger
    from bot.github.respond import respond
    from bot.github.session import open_session

    with open_session(runner, options) as session:
        return respond(session, trigger)
