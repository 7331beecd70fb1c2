"""The user's package registries, as an install is told of them: with their logins, or without."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from bot.core import toolchains
from bot.core.secrets import WORD, Secrets
from bot.sandbox.toolchain import home_of
from bot.sandbox.variables import MIRACLES_SECRETS, URL_LOGIN, without_logins

# Only lines that say where packages come from are passed on. The others may name folders of the host.
_ADDRESS_KEYS = (
    r"(extra-)?index(-url)?|url|name|default|explicit|(@[\w.-]+:)?registry|replace-with|npmRegistryServer"
    r"|GO(PROXY|PRIVATE|NOSUMDB|SUMDB)|BUNDLE_MIRROR__\S+"
)
_ADDRESS = re.compile(
    rf"""\s*(\[+[^\]=]+\]+|[\w"'@./:-]+:|["']?({_ADDRESS_KEYS})["']?\s*[=: ]\s*\[?[^\s{{#]*( +https?://\S+)*|https?://\S+)\s*"""
)
_LOGIN = re.compile(
    r"""(?:pass(?:word|phrase)?|token|_auth|authIdent|secret|key|^BUNDLE_(?!MIRROR|BUILD)\w+__\w+)["']?\s*[=:> ]\s*"""
    r"""["']?([^\s"'<,]+)""",
    re.IGNORECASE | re.MULTILINE,
)
_GOES_WITH_A_LOGIN = re.compile(r"(username|always-?auth)\s*[=:]", re.IGNORECASE)
_REFERENCE = re.compile(r"\$\{(?:env\.)?(\w+)")


@dataclass(frozen=True)
class RegistryAccess:
    variables: Mapping[str, str]
    files: Mapping[str, str]  # By their path below the home folder.
    secrets: Secrets


def public_access(environ: Mapping[str, str]) -> RegistryAccess:
    """The sandbox itself gives the variables."""
    texts = _read(toolchains.REGISTRY_FILES, environ)
    files = {path: without_logins(_settings(text, logins=False)) for path, text in texts.items()}
    return RegistryAccess({}, {path: text for path, text in files.items() if text}, Secrets())


def full_access(environ: Mapping[str, str], project_files: Mapping[str, str]) -> RegistryAccess:
    """`project_files` are the project's own registry settings. Their logins are added to the user's."""
    texts = _read(toolchains.REGISTRY_FILES, environ)
    texts.setdefault(".pip/pip.conf", _text(Path("/etc/pip.conf")))
    referred = set(_REFERENCE.findall("\n".join([*texts.values(), *project_files.values()])))
    texts[".npmrc"] = f"{texts.get('.npmrc', '')}\n{project_files.get('.npmrc', '')}"
    files = {path: _settings(text, logins=True) for path, text in texts.items()} | _read(
        toolchains.LOGIN_FILES, environ
    )
    logins = {
        name: value
        for name, value in environ.items()
        if name in referred or re.fullmatch(toolchains.LOGIN_VARIABLES, name, re.IGNORECASE)
    }
    indexes = {n: value for n, value in environ.items() if re.fullmatch(toolchains.INDEX_VARIABLES, n, re.IGNORECASE)}
    # The model's key and the token that can push stay outside, under whatever name they come.
    own = Secrets(value for name, value in environ.items() if MIRACLES_SECRETS.fullmatch(name))
    variables = {name: own.redact(value) for name, value in (indexes | logins).items() if name not in ("HOME", "PATH")}
    files = {path: own.redact(text) for path, text in files.items() if text}
    found = [
        value for name, value in logins.items() if not re.search(r"USER(NAME)?$|HOME|PATH|^CI$", name, re.IGNORECASE)
    ]
    found += [secret for text in (*files.values(), *variables.values()) for secret in _secrets_in(text)]
    return RegistryAccess(variables, files, Secrets(each for each in found if not WORD.fullmatch(each)))


def _secrets_in(text: str) -> Iterator[str]:
    for login in (found.removesuffix("@") for found in URL_LOGIN.findall(text)):
        password = login.partition(":")[2]
        yield from (login, unquote(login), password, unquote(password))
    for value in _LOGIN.findall(text):
        yield from () if "${" in value else (value, value.partition(":")[2])


def _settings(text: str, *, logins: bool) -> str:
    if "<settings" in text:  # Maven's.
        wanted = "mirrors|servers|proxies|profiles|activeProfiles" if logins else "mirrors"
        blocks = [found[0] for found in re.finditer(rf"(?s)<({wanted})>.*?</\1>", re.sub(r"(?s)<!--.*?-->", "", text))]
        return f"<settings>{''.join(blocks)}</settings>\n" if blocks else ""
    lines = [
        line
        for line in text.splitlines()
        if _ADDRESS.fullmatch(line) or (logins and (_LOGIN.search(line) or _GOES_WITH_A_LOGIN.search(line)))
    ]
    says_something = any(re.search(r"=|: *\S| [\"']", line) for line in lines)
    return "".join(f"{line}\n" for line in lines) if says_something else ""


def _read(places: Mapping[str, str], environ: Mapping[str, str]) -> dict[str, str]:
    named = {name.upper(): value for name, value in environ.items()}
    texts = {path: _text(Path(named.get(variable) or home_of(environ) / path)) for path, variable in places.items()}
    return {path: text for path, text in texts.items() if text}


def _text(file: Path) -> str:
    with suppress(OSError):
        return file.read_text(encoding="utf-8-sig", errors="replace") if file.is_file() else ""
    return ""
