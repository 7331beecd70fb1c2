"""What an untracked file is, going by its name. Tracked files are never judged so."""

import fnmatch
import os
import re
from pathlib import Path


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
_LEFTOVER_FILES = _any_of("""
    *.pyc *.pyo .coverage .coverage.* coverage.xml lcov.info junit*.xml *[-_.]junit.xml TEST-*.xml report.xml
    results.xml test[-_]results.xml nosetests.xml .eslintcache .testmondata* .DS_Store nohup.out
""")
_LEFTOVER_FOLDERS = _any_of("""
    __pycache__ .pytest_cache .mypy_cache .ruff_cache .hypothesis .nyc_output htmlcov surefire-reports
    failsafe-reports test-results
""")
_INSTALLED_FOLDERS = _any_of("node_modules site-packages __pypackages__ .tox .nox .eggs .gradle *.egg-info")
_LOCK_FILES = _any_of("""
    package-lock.json yarn.lock pnpm-lock.yaml bun.lock* uv.lock poetry.lock pdm.lock Pipfile.lock Cargo.lock
""")
_PACKAGES = re.compile(r"(^|/)(node_modules|site-packages|vendor/bundle|lib/python\d\.\d+t?)$")


def is_credential(name: str, *, folder: bool) -> bool:
    if folder:
        return bool(_CREDENTIAL_FOLDERS.match(name))
    return bool(_CREDENTIAL_FILES.match(name)) and not _PUBLIC_FILES.match(name)


def is_leftover(name: str, *, folder: bool) -> bool:
    """A cache or a report of an earlier run."""
    return bool((_LEFTOVER_FOLDERS if folder else _LEFTOVER_FILES).match(name))


def is_clutter(name: str, *, folder: bool) -> bool:
    """It enters a patch only if somebody asks for it by name."""
    return is_leftover(name, folder=folder) or is_credential(name, folder=folder)


def is_lock_file(name: str) -> bool:
    """An installer writes one unasked, so it is the user's work only once it is tracked."""
    return bool(_LOCK_FILES.match(name))


def is_installation(folder: Path) -> bool:
    """Installed packages, or the output of a build tool that marks it as such."""
    markers = ("pyvenv.cfg", "conda-meta", ".rustc_info.json", "maven-status")
    return bool(_INSTALLED_FOLDERS.match(folder.name)) or any(os.path.lexists(folder / name) for name in markers)


def holds_packages(folder: str) -> bool:
    """Other people's packages, whose bytecode and certificates are part of them."""
    return bool(_PACKAGES.search(folder))
