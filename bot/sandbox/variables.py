"""The variables that commands see. Only those named here or in `sandbox.env` get through."""

import re
from collections.abc import Iterable, Mapping

from bot.core.errors import SetupError

NPM_SETTINGS = "/etc/npmrc"
FIXED = {
    "CI": "true",
    "LANG": "C.UTF-8",
    "GIT_AUTHOR_NAME": "Miracle",
    "GIT_AUTHOR_EMAIL": "miracle@localhost",
    "GIT_COMMITTER_NAME": "Miracle",
    "GIT_COMMITTER_EMAIL": "miracle@localhost",
    "GIT_TERMINAL_PROMPT": "0",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
}
# Without these, tools spend their time-outs on a network that is not there.
OFFLINE = {
    "UV_NO_SYNC": "1",
    "UV_OFFLINE": "1",
    "PIP_RETRIES": "0",
    "GOPROXY": "off",
    "CARGO_NET_OFFLINE": "true",
    "npm_config_fetch_retries": "0",
    "npm_config_update_notifier": "false",
}
# Tests look for the project's environment in the tree.
_INSTALLING = {"POETRY_VIRTUALENVS_IN_PROJECT": "true", "PIPENV_VENV_IN_PROJECT": "1"}
# Where the system is read-only there is nothing to break: pip installs into the sandbox's home.
READ_ONLY_SYSTEM = {"PIP_BREAK_SYSTEM_PACKAGES": "1"}
_TOOLCHAIN = re.compile(
    r"LANG|LANGUAGE|LC_[A-Z]+|TZ|LD_LIBRARY_PATH|PKG_CONFIG_PATH|CC|CXX|VIRTUAL_ENV|CONDA_PREFIX|PYTHONPATH|NODE_PATH"
    r"|(PY|RB|NOD)ENV_(ROOT|VERSION)|(ASDF|MISE)_DATA_DIR|(JAVA|MAVEN|M2|GRADLE|GEM|VOLTA|RUSTUP)_HOME|GEM_PATH"
    r"|GOROOT|GOFLAGS|GOTOOLCHAIN|CGO_ENABLED|RUSTUP_TOOLCHAIN|RUSTUP_AUTO_INSTALL|DOTNET_ROOT"
)
_INDEXES = re.compile(
    r"(HTTPS?|ALL|NO)_PROXY|PIP_(INDEX_URL|EXTRA_INDEX_URL|TRUSTED_HOST|NO_INDEX|DEFAULT_TIMEOUT)"
    r"|UV_(INDEX|INDEX_URL|DEFAULT_INDEX|EXTRA_INDEX_URL|NATIVE_TLS)|(NPM_CONFIG|YARN|COREPACK_NPM)_REGISTRY"
    r"|GO(PROXY|SUMDB|NOSUMDB|PRIVATE|NOPROXY)",
    re.IGNORECASE,
)
# Their values are files or folders of the host, which have to be shown as well.
_NETWORK_FILES = re.compile(
    r"SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|NODE_EXTRA_CA_CERTS|GIT_SSL_CAINFO|CARGO_HTTP_CAINFO"
    r"|PIP_CERT|(PIP|UV)_FIND_LINKS|NPM_CONFIG_CAFILE",
    re.IGNORECASE,
)
_MIRACLES_OWN = re.compile(
    r"OPENAI_API_KEY|(GITHUB|GH)_TOKEN|MIRACLE_(.*_)?(KEY|TOKEN|URL)|INPUT_.*|ACTIONS_.*(TOKEN|URL)", re.IGNORECASE
)
# A proxy may be written with no scheme.
_LOGIN = re.compile(r"(?<=://)[^/\s]*@|(?<![^\s=])[^/\s=:@]+:[^/\s]*@")


def toolchain_variables(environ: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environ.items() if value and _TOOLCHAIN.fullmatch(name)}


def online_variables(environ: Mapping[str, str]) -> dict[str, str]:
    """Proxies, package indexes and certificates."""
    indexes = {name: without_logins(value) for name, value in environ.items() if _INDEXES.fullmatch(name)}
    return {**_INSTALLING, **indexes, **network_file_variables(environ), "npm_config_globalconfig": NPM_SETTINGS}


def network_file_variables(environ: Mapping[str, str]) -> dict[str, str]:
    """Certificates and folders of packages."""
    return {name: without_logins(value) for name, value in environ.items() if _NETWORK_FILES.fullmatch(name)}


def without_logins(text: str) -> str:
    return _LOGIN.sub("", text)


def named_variables(entries: Iterable[str], environ: Mapping[str, str]) -> dict[str, str]:
    """`sandbox.env`: `NAME` passes a variable through if it is set, and `NAME=value` sets one."""
    variables = {}
    for entry in entries:
        name, has_value, value = entry.strip().partition("=")
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) or "\0" in value:
            raise SetupError(f"`sandbox.env` has {name!r}, which is no variable. Write NAME or NAME=value.")
        if has_value:
            variables[name] = value
        elif _MIRACLES_OWN.fullmatch(name):
            raise SetupError(
                f"`sandbox.env` names {name}, which the repository's code must never see. "
                f"If the tests only need it to be set, write {name}=placeholder."
            )
        elif name in environ:
            variables[name] = environ[name]
    return variables
