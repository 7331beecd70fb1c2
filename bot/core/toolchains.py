"""What the sandbox and the workspace know about single tools: their variables, folders and caches.

A tool that is missing here still works if it is on PATH and `setup` installs the project's packages.
"""

from dataclasses import dataclass

# Variables that commands get.

FIXED_VARIABLES = {"PIP_DISABLE_PIP_VERSION_CHECK": "1"}
# Without these, tools wait for a network that is not there.
OFFLINE_VARIABLES = {
    "UV_NO_SYNC": "1",
    "UV_OFFLINE": "1",
    "PIP_RETRIES": "0",
    "GOPROXY": "off",
    "CARGO_NET_OFFLINE": "true",
    "npm_config_fetch_retries": "0",
    "npm_config_update_notifier": "false",
    "pnpm_config_verify_deps_before_run": "false",
}
NPM_SETTINGS = "/etc/npmrc"
# While `setup` runs. Tests look for the project's environment in the tree.
ONLINE_VARIABLES = {
    "POETRY_VIRTUALENVS_IN_PROJECT": "true",
    "PIPENV_VENV_IN_PROJECT": "1",
    "npm_config_globalconfig": NPM_SETTINGS,
    "PDM_CHECK_UPDATE": "false",
    "PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring",
}
# Caches that no test needs. Miracle's own installs keep them out of the home folder, which each run copies.
INSTALL_CACHE_VARIABLES = (
    *("PIP_CACHE_DIR", "UV_CACHE_DIR", "POETRY_CACHE_DIR", "PDM_CACHE_DIR", "PIPENV_CACHE_DIR", "COMPOSER_CACHE_DIR"),
    *("npm_config_cache", "npm_config_store_dir", "pnpm_config_store_dir", "BUN_INSTALL_CACHE_DIR"),
)
# A read-only system cannot be broken: pip then installs into the sandbox's home.
READ_ONLY_SYSTEM_VARIABLES = {"PIP_BREAK_SYSTEM_PACKAGES": "1"}

# Regexes for the host's variables that are passed on. The last two are only for `setup`, and ignore case.

TOOL_VARIABLES = (
    r"LANG|LANGUAGE|LC_[A-Z]+|TZ|LD_LIBRARY_PATH|PKG_CONFIG_PATH|CC|CXX|VIRTUAL_ENV|CONDA_PREFIX|PYTHONPATH|NODE_PATH"
    r"|(PY|RB|NOD)ENV_(ROOT|VERSION)|(ASDF|MISE)_DATA_DIR|(JAVA|MAVEN|M2|GRADLE|GEM|VOLTA|RUSTUP)_HOME|GEM_PATH"
    r"|GOROOT|GOFLAGS|GOTOOLCHAIN|CGO_ENABLED|RUSTUP_TOOLCHAIN|RUSTUP_AUTO_INSTALL|DOTNET_ROOT"
)
INDEX_VARIABLES = (
    r"(HTTPS?|ALL|NO)_PROXY|PIP_(INDEX_URL|EXTRA_INDEX_URL|TRUSTED_HOST|NO_INDEX|DEFAULT_TIMEOUT)"
    r"|UV_(INDEX|INDEX_URL|DEFAULT_INDEX|EXTRA_INDEX_URL|NATIVE_TLS|SYSTEM_CERTS|NO_INDEX|INSECURE_HOST)"
    r"|(P?NPM_CONFIG|BUN_CONFIG|YARN|COREPACK_NPM)_REGISTRY|P?NPM_CONFIG_(STRICT_SSL|OFFLINE|@.*:REGISTRY)"
    r"|YARN_(NPM_REGISTRY_SERVER|UNSAFE_HTTP_WHITELIST)|PDM_PYPI_URL|PIPENV_PYPI_MIRROR|POETRY_REPOSITORIES_\w+_URL"
    r"|GO(PROXY|SUMDB|NOSUMDB|PRIVATE|NOPROXY|INSECURE)|CARGO_REGISTRIES_\w+_INDEX|BUNDLE_MIRROR__.*|MVNW_REPOURL"
)
# Logins for package registries. Only an install of the base gets them.
LOGIN_VARIABLES = (
    r"(NPM|NODE_AUTH|BUN_AUTH|COREPACK_NPM)_TOKEN|YARN_NPM_(AUTH_\w+|ALWAYS_AUTH)|NPM_CONFIG_.*_(AUTH\w*|PASSWORD)"
    r"|(UV_INDEX|POETRY_HTTP_BASIC|PDM_PYPI|MVNW)_(\w+_)?(USERNAME|PASSWORD)|CARGO_REGISTRIES_\w+_TOKEN"
    r"|COMPOSER_AUTH|BUNDLE_(?!MIRROR|BUILD)\w+__\w+|ORG_GRADLE_PROJECT_\w+"
)
# The user's registry settings, below the home folder. Each has the variable that may name another place for it.
REGISTRY_FILES = {
    ".config/pip/pip.conf": "PIP_CONFIG_FILE",
    ".npmrc": "NPM_CONFIG_USERCONFIG",
    ".config/uv/uv.toml": "UV_CONFIG_FILE",
    **dict.fromkeys((".pip/pip.conf", ".config/pdm/config.toml", ".yarnrc", ".yarnrc.yml", ".bunfig.toml"), ""),
    **dict.fromkeys((".cargo/config.toml", ".config/go/env", ".m2/settings.xml", ".bundle/config"), ""),
}
LOGIN_FILES = {
    ".netrc": "NETRC",
    **dict.fromkeys((".config/pypoetry/auth.toml", ".cargo/credentials.toml", ".gradle/gradle.properties"), ""),
    **dict.fromkeys((".config/composer/auth.json", ".composer/auth.json"), ""),
}
PROJECT_REGISTRY_FILES = (".npmrc", ".yarnrc.yml", "requirements.txt")  # These may hold a login, or name its variable.
# These name files or folders of the host, which the sandbox shows too.
NETWORK_FILE_VARIABLES = (
    r"SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|NODE_EXTRA_CA_CERTS|GIT_SSL_CAINFO|CARGO_HTTP_CAINFO"
    r"|PIP_CERT|(PIP|UV)_FIND_LINKS|NPM_CONFIG_CAFILE|YARN_HTTPS_CA_FILE_PATH|COMPOSER_CAFILE"
    r"|BUNDLE_SSL_CA_CERT|POETRY_CERTIFICATES_\w+_CERT"
)

# A regex for the variables of a project's CI that its tests do not need, or that would steer Miracle's own install.
CI_ONLY_VARIABLES = (
    r"CI|HOME|PATH|\w*COLORS?|TOX\w*|NOX\w*|UV_(?!\w*INDEX)\w+|(CODECOV|COVERAGE|COVERALLS|SONAR|CC_TEST)_\w+"
    r"|(GITHUB|GH)_TOKEN|PIP_\w+_(CHECK|WARNING)|PYTHON(DONTWRITEBYTECODE|UNBUFFERED)?"
)

# From a regex for a missing header, library or program to the package that has it. Empty if that has the same name.
UBUNTU_PACKAGES = {
    r"pg_config|libpq.*|pq": "libpq-dev",
    r"(mysql|mariadb).*": "default-libmysqlclient-dev pkg-config",
    r"Python\.h": "python3-dev",
    r"(lib)?xml.*|(lib)?xslt.*": "libxml2-dev libxslt1-dev",
    r"openssl.*|ssl": "libssl-dev",
    r"zlib.*|z": "zlib1g-dev",
    r"ffi.*|libffi.*": "libffi-dev",
    r".*(gcc|g\+\+)|cc|c\+\+|make": "build-essential",
    r"pkg-config|cmake|ninja|protoc": "",
}

# Installations on the host, which the sandbox shows read-only.

HOME_VARIABLES = ("VIRTUAL_ENV", "CONDA_PREFIX", "JAVA_HOME", "GOROOT", "MAVEN_HOME", "M2_HOME", "GRADLE_HOME")
SEARCH_PATH_VARIABLES = ("LD_LIBRARY_PATH", "PKG_CONFIG_PATH", "PYTHONPATH", "NODE_PATH", "GEM_HOME", "GEM_PATH")
PYTHON_MARKER = "lib/python3*/os.py"
# A folder with one of these is a single installation, and not somebody's home or project.
INSTALLATION_MARKERS = (
    *("pyvenv.cfg", "conda-meta", PYTHON_MARKER),
    *("pkg/tool", "lib/jvm.cfg", "lib/rustlib", "bin/m2.conf", "Cellar"),
)
VERSION_MANAGER_PARTS = ("bin", "versions", "version", "installs", "plugins", "pyenv.d", "rbenv.d")  # Beside `shims`.
# When one of these changes, cached test runs are out of date.
WATCHED_PROGRAMS = ("python", "python3", "node", "go", "cargo", "rustc", "java", "mvn", "gradle")
WATCHED_FOLDERS = ("lib/python3*/*-packages", "*/lib/python3*/site-packages", "lib/node_modules", "toolchains/*/bin")
# Below the home folder. They may hold credentials, so they are never shown whole.
PRIVATE_FOLDERS = (".local/share", ".config", ".cache", ".cargo", ".m2", ".gradle", ".ssh")
ETC_PATTERNS = "python3* java* .java maven/m2.conf maven/logging perl php R mono ImageMagick* texmf xml papersize"


@dataclass(frozen=True)
class DownloadCache:
    """A folder in which a tool keeps the packages that it has downloaded."""

    variable: str  # Tells the tool where the folder is.
    default: str  # Below the home folder.
    parts: tuple[str, ...] = (".",)  # Only these are shown, because the rest may hold credentials.
    prefix: str = ""  # Comes before the path in the variable's value.
    base_variable: str = ""  # If set on the host, it replaces the first folder of `default`.


POETRY_CACHE = DownloadCache("POETRY_VIRTUALENVS_PATH", ".cache/pypoetry/virtualenvs", base_variable="XDG_CACHE_HOME")
DOWNLOAD_CACHES = (
    DownloadCache("CARGO_HOME", ".cargo", ("registry", "git/db", "git/checkouts")),
    DownloadCache("GOMODCACHE", "go/pkg/mod", base_variable="GOPATH"),
    DownloadCache("MAVEN_OPTS", ".m2/repository", prefix="-Dmaven.repo.local="),
    DownloadCache("GRADLE_RO_DEP_CACHE", ".gradle/caches", ("modules-2",)),
    DownloadCache("MAVEN_WRAPPER_DOWNLOADS", ".m2/wrapper/dists"),
    DownloadCache("GRADLE_WRAPPER_DOWNLOADS", ".gradle/wrapper/dists"),
    DownloadCache("COREPACK_HOME", ".cache/node/corepack", base_variable="XDG_CACHE_HOME"),
    DownloadCache("PLAYWRIGHT_BROWSERS_PATH", ".cache/ms-playwright", base_variable="XDG_CACHE_HOME"),
    POETRY_CACHE,
)
# The official images keep these outside the home folder, where they would be lost with the container.
CONTAINER_CACHES = {"CARGO_HOME": ".cargo", "GOMODCACHE": "go/pkg/mod"}

# Untracked files in a project. The strings are lists of globs for a name, and ignore case.

VIRTUAL_ENVIRONMENTS = (".venv", "venv", "env", ".env")
LEFTOVER_FILES = """
    *.pyc *.pyo .coverage .coverage.* coverage.xml lcov.info junit*.xml *[-_.]junit.xml TEST-*.xml report.xml
    results.xml test[-_]results.xml nosetests.xml .eslintcache .testmondata* .DS_Store nohup.out
"""
LEFTOVER_FOLDERS = """
    __pycache__ .pytest_cache .mypy_cache .ruff_cache .hypothesis .nyc_output htmlcov surefire-reports
    failsafe-reports test-results
"""
LOCK_FILES = "package-lock.json yarn.lock pnpm-lock.yaml bun.lock* uv.lock poetry.lock pdm.lock Pipfile.lock Cargo.lock"
INSTALLED_FOLDERS = "node_modules site-packages __pypackages__ .tox .nox .eggs .gradle *.egg-info"
INSTALLED_FOLDER_MARKERS = ("pyvenv.cfg", "conda-meta", ".rustc_info.json", "maven-status")
PACKAGE_FOLDERS = r"node_modules|site-packages|vendor/bundle|lib/python\d\.\d+t?"  # A regex for the end of a path.
CACHES_AMONG_PACKAGES = ("node_modules/.cache", "node_modules/.vite", "node_modules/.vite-temp")
BYTECODE_FOLDER, BYTECODE_SUFFIX, BYTECODE_SOURCE = "__pycache__", ".pyc", ".py"
# These differ after each `setup`, even when the same packages were installed.
VOLATILE_FOLDERS = (".cache/", ".npm/", ".config/go/telemetry/")
