"""Which commands a project's files call for. test_installers.py runs one of each kind."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.config.settings import SuiteSettings
from bot.languages.manifests import INSTALLERS
from bot.sandbox.registries import full_access, public_access
from bot.suites.project import Project
from bot.workspace import open_workspace
from tests.support.projects import make_repository, write_files

PYTHON, NODE = (next(each for each in INSTALLERS if each.name == name) for name in ("python", "javascript"))
NAMED = '[build-system]\nrequires = ["x"]\n[project]\nname = "calc"\n'
SECRET = "made-up-Secret-0123"


@pytest.fixture(scope="module")
def project_of(tmp_path_factory):
    with open_workspace(make_repository(tmp_path_factory.mktemp("empty"), {})) as workspace:

        def make(files, directory="."):
            tree = workspace.compose(workspace.empty_tree, {path: text.encode() for path, text in files.items()})
            return Project(workspace, tree, SuiteSettings(directory=directory))

        yield make


def first_command(installer, suite):
    return str(installer.methods(installer.root(suite))[0]).partition("activate && ")[2] or str(
        installer.methods(installer.root(suite))[0]
    )


PYTHON_ROWS = [
    (
        {"requirements.txt": "a", "requirements-docs.txt": "b", "tests/requirements.txt": "c"},
        "-r requirements.txt && pip install -r tests/requirements.txt",
    ),
    (
        {"requirements/base.txt": "a", "requirements/qa.txt": "pytest-mock"},
        "-r requirements/base.txt && pip install -r requirements/qa.txt",
    ),
    ({"setup.py": "X = dict(docs=['a'], testing=['b'])\nsetup(name='calc', extras_require=X)"}, "-e '.[testing]'"),
    ({"setup.cfg": "[metadata]\nname = calc\n[options.extras_require]\ndev =\n  a\n", "setup.py": ""}, "-e '.[dev]'"),
    ({"pyproject.toml": NAMED, "tests/test_a.py": "def test_a(): pass"}, "-e . pytest"),
    (
        {"pyproject.toml": NAMED + '[dependency-groups]\nall = ["pytest", "a"]\ntyping = ["pytest"]\n'},
        "-e . pytest a",
    ),
    (
        {
            "pyproject.toml": NAMED
            + '[tool.hatch.envs.default]\nfeatures = ["x"]\n[tool.hatch.envs.test]\ndependencies = ["a"]\n'
            + '[project.optional-dependencies]\nx = ["b"]\n'
        },
        "-e '.[x]' a",
    ),
    (
        {
            "pyproject.toml": NAMED,
            "noxfile.py": "def lint(s):\n    s.install('b')\n"
            "def tests(s):\n    s.install('-e', '.', '-r', 'r.txt', 'a>1')\n",
            "r.txt": "",
        },
        "-r r.txt && pip install -e . 'a>1'",
    ),
    (
        {
            "tox.ini": "[tox]\nenvlist = flake8,\n  py{39,312}-dj{42,52,main}-{sqlite, mysql}\n[base]\ndeps = a\n"
            "[testenv:flake8]\ncommands = flake8\n[testenv]\ndeps =\n {[base]deps}\n"
            " dj42: django<5\n dj{52,60}: django<6\n mysql: b\n py39,py38: c\n poetry\n"
        },
        "a 'django<6'",
    ),
    ({"tox.toml": '[env_run_base]\ndeps = ["a"]\n', "pyproject.toml": NAMED}, "-e . a"),
]


@pytest.mark.parametrize(("files", "arguments"), PYTHON_ROWS, ids=[row[1] for row in PYTHON_ROWS])
def test_pip_is_given_what_the_tests_are_declared_to_need_however_the_files_were_saved(project_of, files, arguments):
    files = files | {"calc.py": ""}
    from_windows = {path: "\ufeff" + text.replace("\n", "\r\n") + "\r\n\r\n" for path, text in files.items()}

    assert first_command(PYTHON, project_of(files)) == f"pip install {arguments}"
    assert first_command(PYTHON, project_of(from_windows)) == f"pip install {arguments}"


def test_only_a_member_of_a_uv_workspace_is_installed_from_the_lock_above_it(project_of):
    files = {"uv.lock": '[[package]]\nname = "calc"\nversion = "1"\n', "a/pyproject.toml": NAMED}
    files["b/pyproject.toml"] = NAMED.replace("calc", "other")

    assert first_command(PYTHON, project_of(files, "a")) == "uv sync --inexact --locked"
    assert first_command(PYTHON, project_of(files, "b")) == "pip install -e ."


@pytest.mark.parametrize(
    ("manifest", "files", "command", "package"),
    [
        ({}, {}, "npm install", "npm@latest"),
        ({}, {"package-lock.json": ""}, "npm ci", "npm@latest"),
        ({}, {"pnpm-lock.yaml": "lockfileVersion: '6.0'"}, "pnpm install --frozen-lockfile", "pnpm@8"),
        ({"packageManager": "pnpm@9.1.0+sha1.ab"}, {}, "pnpm install --no-frozen-lockfile", "pnpm@9.1.0 "),
        ({}, {"yarn.lock": "__metadata:\n"}, "yarn install --immutable", "@yarnpkg/cli-dist@4"),
        (
            {"packageManager": "yarn@1.2.3; rm -rf ~"},
            {"yarn.lock": ""},
            "yarn install --frozen-lockfile",
            "yarn@1.2.3 &&",
        ),
    ],
)
def test_the_lock_file_and_the_pin_choose_the_manager(project_of, manifest, files, command, package):
    [method] = NODE.methods(project_of({"package.json": json.dumps(manifest)} | files))

    assert method.command == command
    assert package in method.preamble


def test_a_package_outside_the_workspace_is_installed_by_itself(project_of):
    files = {"package.json": '{"workspaces": ["apps/*", "!apps/old"]}'}
    files |= {f"{folder}/package.json": "{}" for folder in ("apps/web", "apps/old", "apps/web/demo", "site")}

    roots = [
        NODE.root(project_of(files, folder)).settings.directory
        for folder in ("apps/web", "apps/old", "apps/web/demo", "site")
    ]

    assert roots == [".", "apps/old", "apps/web/demo", "site"]


_PIECES = [
    "[testenv]\n",
    "[tox]\nenvlist = ",
    "deps =\n ",
    "{",
    "}",
    ",",
    "-",
    ": ",
    "!",
    "{[testenv]deps}",
    "py3",
    "\n ",
    "a",
]
_MANIFESTS = [
    "tox.ini",
    "pyproject.toml",
    "noxfile.py",
    "setup.py",
    "requirements.txt",
    "package.json",
    "pnpm-workspace.yaml",
]


@given(name=st.sampled_from(_MANIFESTS), text=st.lists(st.sampled_from(_PIECES), max_size=14).map("".join))
def test_a_malformed_manifest_is_left_for_its_own_tool_to_refuse(project_of, name, text):
    project = project_of({"package.json": "{}", name: text})

    for installer in (PYTHON, NODE):
        assert installer.methods(project)
        assert installer.probe(project) != ""


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (".npmrc", f"registry=https://own.invalid/\n//own.invalid/:_authToken={SECRET}\nprefix=/host\n"),
        (".config/pip/pip.conf", f"[global]\nindex-url = https://me:{SECRET}@own.invalid/simple\ntarget = /host\n"),
        (".yarnrc.yml", f'npmRegistryServer: "https://own.invalid"\nnpmAuthToken: {SECRET}\nglobalFolder: /host\n'),
        (".config/uv/uv.toml", f'cache-dir = "/host"\n[[index]]\nurl = "https://me:{SECRET}@own.invalid/simple"\n'),
        (".cargo/config.toml", f'[registries.own]\nindex = "https://own.invalid"\ntoken = "{SECRET}"\n'),
        (".bundle/config", f'---\nBUNDLE_MIRROR__ALL: "https://own.invalid"\nBUNDLE_OWN__INVALID: "me:{SECRET}"\n'),
        (
            ".m2/settings.xml",
            "<settings><localRepository>/host</localRepository><mirrors><mirror><url>https://own.invalid</url></mirror>"
            f"</mirrors><servers><server><password>{SECRET}</password></server></servers></settings>",
        ),
    ],
    ids=lambda value: value if value.startswith(".") else "",
)
def test_registry_settings_pass_with_their_login_only_where_that_is_masked_afterwards(tmp_path, path, text):
    write_files(tmp_path, {path: text})
    environ = {"HOME": str(tmp_path)}

    full, public = full_access(environ, {}), public_access(environ)

    assert SECRET in full.files[path]
    assert SECRET not in full.secrets.redact(full.files[path]) + public.files[path]
    assert "own.invalid" in public.files[path]
    assert "/host" not in full.files[path]


def test_no_install_gets_miracles_own_secrets(tmp_path):
    write_files(tmp_path, {".netrc": f"machine github.invalid login x password {SECRET}\n"})
    environ = {"HOME": str(tmp_path), "GITHUB_TOKEN": SECRET, "NODE_AUTH_TOKEN": SECRET}

    access = full_access(environ, {".npmrc": "//own.invalid/:_authToken=${GITHUB_TOKEN}\n"})

    assert SECRET not in repr((access.files, access.variables))
