"""Tells from its name what an untracked file is. These rules do not apply to tracked files."""

import fnmatch
import os
import re
from pathlib import Path

from bot.core import toolchains


def _any_of(patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns.split())), re.IGNORECASE)


_CREDENTIAL_FILES = _any_of("""
    .env[._~-]* *.env .envrc .flaskenv .dev.vars .secrets .secrets.* .netrc _netrc .npmrc .yarnrc.yml .pypirc
    pip.conf .pgpass .my.cnf .htpasswd .s3cfg .boto .dockercfg .git-credentials git-credentials* .vault-token
    .vault_pass* id_rsa* id_dsa* id_ecdsa* id_ed25519* *.pem *.key *.ppk *.p8 *.p12 *.pfx *.jks *.keystore *.kdbx
    *.token .token credentials .credentials *credentials*.json credentials.toml credentials.y*ml credentials.ini
    credentials.csv gha-creds-*.json service[-_]account*.json client_secret*.json auth.json token.json kubeconfig
    *.kubeconfig secrets.json secrets.toml secrets.y*ml secrets.ini secrets.txt *.tfstate *.tfstate.backup *.tfvars
    .terraformrc .gitmodules .condarc .actrc .sentryclirc .mcp.json settings.local.json local.settings.json
    *mise.local.toml auth.toml postactivate
""")
_PUBLIC_FILES = _any_of("*.example *.sample *.template *.dist example.env sample.env cacert.pem")
_CREDENTIAL_FOLDERS = _any_of(".aws .azure .docker .gcloud .gnupg .kube .secrets .ssh *.git .bare")
_LEFTOVER_FILES = _any_of(toolchains.LEFTOVER_FILES)
_LEFTOVER_FOLDERS = _any_of(toolchains.LEFTOVER_FOLDERS)
_INSTALLED_FOLDERS = _any_of(toolchains.INSTALLED_FOLDERS)
_LOCK_FILES = _any_of(toolchains.LOCK_FILES)
_PACKAGES = re.compile(f"(^|/)({toolchains.PACKAGE_FOLDERS})$")


def is_credential(name: str, *, folder: bool) -> bool:
    if folder:
        return bool(_CREDENTIAL_FOLDERS.match(name))
    return bool(_CREDENTIAL_FILES.match(name)) and not _PUBLIC_FILES.match(name)


def is_leftover(name: str, *, folder: bool) -> bool:
    """Whether this is a cache or a report of an earlier run."""
    return bool((_LEFTOVER_FOLDERS if folder else _LEFTOVER_FILES).match(name))


def is_unwanted(name: str, *, folder: bool) -> bool:
    """Whether this stays out of a patch, unless it is written on purpose."""
    return is_leftover(name, folder=folder) or is_credential(name, folder=folder)


def is_lock_file(name: str) -> bool:
    """Installers write lock files on their own, so one counts as the user's change only when it is tracked."""
    return bool(_LOCK_FILES.match(name))


def is_installation(folder: Path) -> bool:
    """Whether the folder holds installed packages, or the output of a build tool."""
    markers = toolchains.INSTALLED_FOLDER_MARKERS
    return bool(_INSTALLED_FOLDERS.match(folder.name)) or any(os.path.lexists(folder / name) for name in markers)


def holds_packages(folder: str) -> bool:
    """Whether the folder holds third-party packages, whose bytecode and certificates must be kept."""
    return bool(_PACKAGES.search(folder))
