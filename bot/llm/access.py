"""Decides which API, address and key serve a model. A key goes only to its own vendor, or to the address beside it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from bot.config.settings import DEFAULT_CLAUDE, ModelSettings
from bot.core.errors import SetupError

OPENAI_URL = "https://api.openai.com/v1"
ANTHROPIC_URL = "https://api.anthropic.com"
_OPENAI_HOSTS = re.compile(r"(^|\.)(api\.openai\.com|(openai|cognitiveservices|services\.ai)\.azure\.(com|us))$")
_ADDRESS = re.compile(r"https?://([^\s/@\[\]]+@)?([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?(/\S*)?", re.IGNORECASE)
_NAME_CLAUDE = f"Name a Claude model, such as `{DEFAULT_CLAUDE}`, and leave `model.api` out"


@dataclass(frozen=True)
class ModelAccount:
    """A key and an address. The action's `api-key` and `base-url` arrive as OpenAI's, whoever the vendor is."""

    key: str = field(default="", repr=False)
    url: str = ""
    prefix: str = "OPENAI"  # Of the variables that they came from.

    @classmethod
    def read(cls, prefix: str, variable: Callable[[str], str | None]) -> "ModelAccount":
        key, url = ((variable(f"{prefix}_{name}") or "").strip() for name in ("API_KEY", "BASE_URL"))
        return cls(key, url, prefix)

    def __bool__(self) -> bool:
        return bool(self.key or self.url)

    @property
    def key_name(self) -> str:
        return f"{self.prefix}_API_KEY"

    @property
    def url_name(self) -> str:
        return f"{self.prefix}_BASE_URL"

    @property
    def host(self) -> str:
        if self.url and not _ADDRESS.fullmatch(self.url):
            example = OPENAI_URL if self.prefix == "OPENAI" else ANTHROPIC_URL
            raise SetupError(f"{self.url_name} (the action's `base-url`) must be an address such as {example}.")
        return urlsplit(self.url).hostname or ""

    @property
    def has_anthropic_key(self) -> bool:
        return self.key.startswith("sk-ant-")

    @property
    def is_at_openai(self) -> bool:
        return not self.url or bool(_OPENAI_HOSTS.search(self.host))

    @property
    def is_at_anthropic(self) -> bool:
        return self.host == "api.anthropic.com"


NO_ANTHROPIC = ModelAccount(prefix="ANTHROPIC")


@dataclass(frozen=True)
class ModelRoute:
    api: str
    account: ModelAccount
    is_guess: bool = False  # The endpoint's answer may change the API.


def read_accounts(variable: Callable[[str], str | None]) -> tuple[ModelAccount, ModelAccount]:
    """Return the general account and Anthropic's, from the environment."""
    return ModelAccount.read("OPENAI", variable), ModelAccount.read("ANTHROPIC", variable)


def default_api(host: str) -> str:
    return "responses" if _OPENAI_HOSTS.search(host) else "chat"


def with_default_model(settings: ModelSettings, general: ModelAccount, anthropic: ModelAccount) -> ModelSettings:
    """If no model is named and only Anthropic can be reached, the default is a Claude model."""
    only_anthropic = general.has_anthropic_key or (bool(anthropic.key) and not general)
    is_claude = settings.api == "anthropic" or (settings.api == "auto" and only_anthropic)
    if is_claude and "name" not in settings.model_fields_set:
        return settings.model_copy(update={"name": DEFAULT_CLAUDE})
    return settings


def secret_name(settings: ModelSettings, general: ModelAccount, anthropic: ModelAccount) -> str:
    """The name for the repository secret that a new workflow passes as `api-key`."""
    name = with_default_model(settings, general, anthropic).name
    return (anthropic if settings.api == "anthropic" or _is_claude(name) else general).key_name


def route(name: str, settings: ModelSettings, general: ModelAccount, anthropic: ModelAccount) -> ModelRoute:
    """Raise `SetupError` if the model has no usable key or address."""
    is_other_vendor = _is_claude(name) != _is_claude(settings.name) and general and anthropic
    api = "auto" if is_other_vendor else settings.api
    # A gateway that the user chose keeps its Claude models, though an Anthropic key lies in the environment.
    has_gateway = not (general.is_at_openai or general.is_at_anthropic or general.has_anthropic_key or anthropic.url)
    has_other_key = general.url and not (general.has_anthropic_key or anthropic.key)
    if api == "anthropic" or (api == "auto" and _is_claude(name) and not (has_gateway or has_other_key)):
        account = _for_messages(general, anthropic)
        may_be_chat = api == "auto" and account == general and not account.is_at_anthropic
        return ModelRoute("anthropic", _checked(account, name), may_be_chat)
    account = _checked(replace(general, url=general.url or OPENAI_URL), name)
    return ModelRoute(default_api(account.host), account, is_guess=True) if api == "auto" else ModelRoute(api, account)


def _is_claude(name: str) -> bool:
    """Under Anthropic's own name for it. Gateways put something in front."""
    return name.lower().startswith("claude")


def _for_messages(general: ModelAccount, anthropic: ModelAccount) -> ModelAccount:
    if general.has_anthropic_key:
        return replace(general, url=anthropic.url or ANTHROPIC_URL) if general.is_at_openai else general
    may_serve = not general.is_at_openai or "/anthropic" in general.url  # As on Azure.
    if may_serve and not anthropic.url and not (general.is_at_anthropic and anthropic.key):
        return general
    return replace(anthropic, url=anthropic.url or ANTHROPIC_URL)


def _checked(account: ModelAccount, name: str) -> ModelAccount:
    if not account.key and (account.is_at_openai or account.is_at_anthropic):
        other = f" For ANTHROPIC_API_KEY: {_NAME_CLAUDE}." if account.is_at_openai else ""
        raise SetupError(
            f"There is no API key for `{name}`. Set {account.key_name} (in a workflow, pass a repository secret as "
            f"`api-key`), or set {account.url_name} to an endpoint that needs none.{other}"
        )
    if not re.fullmatch("[!-~]*", account.key):
        raise SetupError(f"{account.key_name} holds a space or a character that no key has. Copy the key again.")
    if account.has_anthropic_key and account.is_at_openai:
        raise SetupError(f"The API key is Anthropic's, so it is not sent to OpenAI for `{name}`. {_NAME_CLAUDE}.")
    if account.is_at_anthropic and account.prefix == "OPENAI" and not account.has_anthropic_key:
        raise SetupError("OPENAI_API_KEY (the action's `api-key`) is no Anthropic key. Give one that starts `sk-ant-`.")
    return account
