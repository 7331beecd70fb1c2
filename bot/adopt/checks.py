"""The checks of `miracle doctor` that run none of the project's code: the workflow, the model and the token."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

from bot.adopt.ci import WORKFLOWS
from bot.adopt.workflow import PLACEHOLDER
from bot.config.settings import ModelSettings
from bot.core.errors import MiracleError, SetupError
from bot.core.rendering import render
from bot.core.secrets import Secrets
from bot.github.clone import origin_repository
from bot.languages.ecosystem import MAX_BYTES
from bot.llm.access import read_accounts, with_default_model
from bot.llm.endpoint import Endpoint
from bot.llm.protocol import Message, Tool
from bot.suites.execution import read_text
from bot.suites.project import dig

if TYPE_CHECKING:
    from bot.github.client.transport import Transport

MODEL_SECONDS = 60
_PROBE = Tool("ready", "Say that you are ready.", {"type": "object", "properties": {}})


class CheckStatus(StrEnum):
    OK = "ok"
    NOTE = "note"  # Worth knowing, or not checked. Miracle works all the same.
    WRONG = "WRONG"


OK, NOTE, WRONG = CheckStatus.OK, CheckStatus.NOTE, CheckStatus.WRONG


@dataclass(frozen=True)
class Check:
    subject: str
    status: CheckStatus
    message: str  # Includes the remedy, if there is a problem.


def check_workflow(checkout: Path) -> Check:
    names = sorted(path.name for path in (checkout / WORKFLOWS).glob("*.y*ml"))
    texts = {name: read_text(checkout, f"{WORKFLOWS}/{name}", MAX_BYTES) for name in names}
    if unfinished := [name for name, text in texts.items() if f"uses: {PLACEHOLDER}" in text]:
        remedy = "Replace it with the account that hosts Miracle."
        return Check("workflow", NOTE, f"{WORKFLOWS}/{unfinished[0]} still names OWNER. {remedy}")
    if ours := [name for name, text in texts.items() if "miracle@" in text.lower() or name == "miracle.yml"]:
        return Check("workflow", OK, ", ".join(f"{WORKFLOWS}/{name}" for name in ours))
    return Check("workflow", NOTE, "There is none, so Miracle works only on this machine. Run `miracle init`.")


def check_model(settings: ModelSettings, environ: Mapping[str, str], secrets: Secrets) -> Iterator[Check]:
    general, anthropic = read_accounts(environ.get)
    settings = with_default_model(settings, general, anthropic)
    try:
        endpoint = Endpoint(settings, general.key, general.url, secrets, anthropic)
    except MiracleError as error:
        yield Check("key", WRONG, f"{error} Only `miracle verify` works without a model.")
        yield Check("model", NOTE, f"`{settings.name}` was not asked.")
        return
    names = dict.fromkeys(filter(None, (settings.name, settings.escalate)))
    for account in dict.fromkeys(endpoint.route(name).account for name in names):
        if account.key:
            yield Check("key", OK, f"{account.key_name} is set.")
        else:
            yield Check("key", NOTE, f"{account.key_name} is not set. Set it, unless {account.url_name} needs none.")
    for name in names:
        yield _ask(endpoint, name)


def _ask(endpoint: Endpoint, name: str) -> Check:
    try:
        reply = endpoint.reply(name, [Message(text=render("init/probe.txt"))], [_PROBE], MODEL_SECONDS)
    except MiracleError as error:
        return Check("model", WRONG, str(error))
    if not reply.calls:
        remedy = "Miracle needs tool calls: choose a model that makes them, or turn them on in the server."
        return Check("model", NOTE, f"`{name}` answers, but did not call the tool that it was offered. {remedy}")
    if reply.usage.cost_usd is None:
        remedy = "Set `model.price`, or `budget.cost_usd` cannot hold."
        return Check("model", NOTE, f"`{name}` answers and calls tools, but its price is unknown. {remedy}")
    return Check("model", OK, f"`{name}` answers and calls tools.")


def check_token(checkout: Path, environ: Mapping[str, str]) -> Iterator[Check]:
    if not environ.get("GITHUB_TOKEN", "").strip():
        remedy = "A workflow has its own. Here it is only for `fix --issue`, and to check the repository's settings."
        yield Check("token", NOTE, f"GITHUB_TOKEN is not set. {remedy}")
        return
    try:
        transport, repository = _connect(checkout, environ)
    except MiracleError as error:
        yield Check("token", NOTE, f"It was not tried. {error}")
        return
    try:
        next(transport.pages(f"/repos/{repository}/pulls", limit=1), None)
    except MiracleError as error:
        cause = str(error).partition(" Check ")[0]  # The error's own remedy is meant for a workflow.
        remedy = f"Set GITHUB_TOKEN to a valid token that can read the issues and pull requests of {repository}."
        yield Check("token", WRONG, f"{cause} {remedy}")
        return
    yield Check("token", OK, f"GITHUB_TOKEN can read {repository}.")
    with transport.best_effort("read the Actions settings"):  # Only an administrator's token may.
        reply = transport.send("GET", f"/repos/{repository}/actions/permissions/workflow")
        if dig(reply, "can_approve_pull_request_reviews") is False:
            setting = '"Allow GitHub Actions to create and approve pull requests"'
            remedy = f"Under Settings > Actions > General, turn on {setting}."
            yield Check("actions", WRONG, f"Workflows may not open pull requests in {repository}. {remedy}")


def is_private(checkout: Path, environ: Mapping[str, str]) -> bool | None:
    """Whether the repository is private on GitHub, or None if that is unknown."""
    with suppress(SetupError):
        transport, repository = _connect(checkout, environ)
        with transport.best_effort("learn whether the repository is private"):
            private = dig(transport.send("GET", f"/repos/{repository}"), "private")
            return private if isinstance(private, bool) else None
    return None


def _connect(checkout: Path, environ: Mapping[str, str]) -> "tuple[Transport, str]":
    """A client and the repository's name. Raises `SetupError` without a usable token."""
    token = environ.get("GITHUB_TOKEN", "").strip()
    if not re.fullmatch(r"[!-~]+", token):
        raise SetupError("GITHUB_TOKEN holds a space or a character that no token has. Copy the token again.")
    from bot.github.client.transport import Transport

    repository = environ.get("GITHUB_REPOSITORY") or origin_repository(checkout, environ)
    return Transport(environ.get("GITHUB_API_URL") or "https://api.github.com", token), repository
