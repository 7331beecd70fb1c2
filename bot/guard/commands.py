"""The risk of one shell command."""

from collections.abc import Iterator, Sequence

from bot.config.settings import GuardrailSettings
from bot.guard.assessment import Assessment, Concern, Risk, weigh
from bot.guard.destruction import destructive_acts
from bot.guard.invocations import SHELLS, Invocation, invocations
from bot.guard.network import fetches, needs_network
from bot.guard.rules import bundled, levels
from bot.guard.shell import TooDeep

LONGEST_COMMAND = 100_000


def assess_command(command: str, settings: GuardrailSettings) -> Assessment:
    return weigh(_concerns(command, settings))


def _concerns(command: str, settings: GuardrailSettings) -> Iterator[Concern]:
    if len(command) > LONGEST_COMMAND:
        yield _unreadable(f"is longer than {LONGEST_COMMAND:,} characters")
        return
    try:
        started = list(invocations(command))
    except TooDeep:
        yield _unreadable("is nested too deeply")
        return
    for act in destructive_acts(started):
        yield Concern(Risk.REFUSED, "destructive_command", f"The command would {act}. Name only what must change.")
    if _runs_a_download(started):
        yield Concern(Risk.REFUSED, "download_to_shell", "The command would run a download unread. Save it first.")
    if any(map(needs_network, started)):
        yield Concern(Risk.HIGH, "network", f"Run this command with network access: {command}", kind="network")
    for pattern, level in levels(bundled().commands, settings.commands).items():
        if level is not Risk.LOW and any(invocation.matches(pattern) for invocation in started):
            yield _listed(pattern, level, command)


def _unreadable(why: str) -> Concern:
    return Concern(Risk.REFUSED, "unreadable_command", f"The command {why}. Write a script file and run that.")


def _listed(pattern: str, level: Risk, command: str) -> Concern:
    messages = {
        Risk.MEDIUM: f"A command used `{pattern}`.",
        Risk.HIGH: f"Run this command, which uses `{pattern}`: {command}",
        Risk.REFUSED: f"The guardrails do not allow `{pattern}`. Go on without it.",
    }
    return Concern(level, "listed_command", messages[level])


def _runs_a_download(started: Sequence[Invocation]) -> bool:
    downloading = False
    for invocation in started:
        downloading = downloading and invocation.command.piped
        if downloading and invocation.program in SHELLS and not invocation.has_flag("c"):
            return True
        downloading = downloading or fetches(invocation)
    return False
