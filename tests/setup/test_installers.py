"""Each package manager, for real, on a fresh clone. A newer `tiny` is out, so only the lock makes the test pass."""

import json
import shutil

import pytest

from tests.support.ecosystems import ECOSYSTEMS, NODE_MODULES, share_go_cache
from tests.support.installable import PYTHON, WORKSPACE_FIX, workspace
from tests.support.programs import TOOLS, path_with, require
from tests.support.projects import git, write_files
from tests.support.proofs import open_project
from tests.support.registry import PASSWORD, USER
from tests.support.suites import open_suite, statuses

pytestmark = pytest.mark.slow
PROJECT = '[project]\nname = "calc"\nversion = "1"\nrequires-python = ">=3.9"\n'
BUILT = '[build-system]\nrequires = ["setuptools"]\n[tool.setuptools]\npy-modules = ["calc"]\n'


def installed_run(checkout, **settings):
    """The statuses of the base run, and what Miracle says that it did."""
    with open_project(checkout, **settings) as project:
        executor = project.prover.executor
        run = executor.start(project.base).result().run
        assert git(checkout, "status", "--porcelain", "--ignored") == ""
        return set(statuses(run).values()), " ".join(executor.builds.notes)


def put_on_path(monkeypatch, folder):
    if not folder.exists():
        pytest.skip(f"needs {folder.name}, which `make tools` installs")
    monkeypatch.setenv("PATH", path_with(folder))


@pytest.mark.parametrize(
    ("manager", "manifest", "lock"),
    [
        (
            "uv",
            {"pyproject.toml": PROJECT + '[dependency-groups]\ntests = ["tiny"]\n'},
            'pip install --quiet --target "$HOME/uv" uv && "$HOME/uv/bin/uv" lock',
        ),
        (
            "poetry",
            {
                "pyproject.toml": "[tool.poetry]\npackage-mode = false\n[tool.poetry.group.test]\noptional = true\n"
                'dependencies = {tiny = "*"}\n[[tool.poetry.source]]\nname = "own"\nurl = "URL"\n'
            },
            "poetry lock",
        ),
        (
            "pdm",
            {"pyproject.toml": PROJECT + 'dependencies = ["tiny"]\n[tool.pdm]\ndistribution = false\n'},
            "pdm lock",
        ),
        (
            "pipenv",
            {"Pipfile": '[[source]]\nname = "own"\nurl = "URL"\nverify_ssl = false\n[dev-packages]\ntiny = "*"\n'},
            "pipenv lock",
        ),
    ],
    ids=["uv, which is obtained", "poetry", "pdm", "pipenv"],
)
def test_a_python_manager_installs_what_is_locked(clone, registry, monkeypatch, manager, manifest, lock):
    if manager != "uv":
        put_on_path(monkeypatch, TOOLS / "managers" / manager / "only")
    files = {name: text.replace("URL", f"{registry.url}/simple") for name, text in manifest.items()}

    results, said = installed_run(clone(PYTHON | files, f"export PDM_CHECK_UPDATE=0; {lock} && rm -f .pdm-python"))

    assert results == {"passed"}
    assert f"{manager} " in said


@pytest.mark.parametrize(
    "files",
    [
        {"pyproject.toml": PROJECT + '[project.optional-dependencies]\nqa = ["pytest", "tiny<1.1"]\n' + BUILT},
        {
            "pyproject.toml": PROJECT + '[dependency-groups]\ntest = [{include-group = "a"}]\na = ["tiny<1.1"]\n',
            "tool.py": "",  # With two modules and no build system, the project itself cannot be installed.
        },
        {"tox.ini": "[tox]\nenvlist = py3-tiny{9,10,main}\n[testenv]\ndeps =\n tiny10: tiny<1.1\n !tiny10: gone\n"},
    ],
    ids=["an extra of any name", "an application's group", "tox"],
)
def test_pip_installs_what_is_declared_for_the_tests(clone, files):
    assert installed_run(clone(PYTHON | files))[0] == {"passed"}


@pytest.mark.parametrize(
    ("pin", "link", "files", "lock"),
    [
        (None, "*", {}, "npm install"),
        ("pnpm@10.12.1", "workspace:*", {"pnpm-workspace.yaml": "packages: ['packages/*']\n"}, "npx -y pnpm install"),
        ("yarn@1.22.22", "*", {}, 'npx -y yarn install --registry "$npm_config_registry"'),
        (None, "workspace:*", {}, "bun install"),
    ],
    ids=["npm", "pnpm", "yarn 1", "bun"],
)
def test_a_workspace_is_installed_by_its_own_manager(clone, monkeypatch, pin, link, files, lock):
    require("npm")
    if "bun" in lock:
        put_on_path(monkeypatch, NODE_MODULES / ".bin")
    checkout = clone(workspace(link, **({"packageManager": pin} if pin else {})) | files, lock)

    results, said = installed_run(checkout)

    assert results == {"passed"}
    assert f"`{(pin or lock)[:3]}" in said


def test_a_fix_is_proven_under_yarns_plug_and_play(clone):
    require("npm")
    files = workspace("workspace:*", packageManager="yarn@4.19.0")

    with open_project(clone(files, "touch yarn.lock && npx -y -p @yarnpkg/cli-dist yarn install")) as project:
        judgement = project.prove(WORKSPACE_FIX)

        assert project.prover.environment.provides(".pnp.cjs")
    assert (judgement.verdict, judgement.tests_passed, judgement.proof.not_run) == ("proven", True, ())


def test_go_downloads_its_modules(clone):
    require("go")
    share_go_cache()
    test = 'package calc\n\nimport (\n\t"example.invalid/tiny"\n\t"testing"\n)\n\n'
    test += "func TestTiny(t *testing.T) {\n\tif tiny.RELEASE != 0 {\n\t\tt.Fail()\n\t}\n}\n"
    files = ECOSYSTEMS["go"].files | {"tiny_test.go": test}

    assert installed_run(clone(files, "GOFLAGS=-modcacherw go mod tidy"))[0] == {"passed"}


def test_cargo_fetches_from_the_users_mirror(clone, registry, home):
    require("cargo")
    mirror = f'[source.crates-io]\nreplace-with = "own"\n[source.own]\nregistry = "sparse+{registry.url}/cargo/"\n'
    write_files(home, {".cargo/config.toml": mirror})
    files = ECOSYSTEMS["cargo"].files | {".gitignore": "target\n"}
    files["Cargo.toml"] += '[dev-dependencies]\ntiny = "1"\n'
    files["tests/double.rs"] = "#[test]\nfn has_tiny() {\n    assert_eq!(tiny::RELEASE, 0);\n}\n"

    assert installed_run(clone(files, f"CARGO_HOME={home}/.cargo cargo generate-lockfile"))[0] == {"passed"}


def test_bundler_installs_what_is_locked(clone, registry):
    require("bundle")
    gemfile = f'source "{registry.url}/gems"\ngem "tiny"\n'
    test = """bundle exec ruby -e 'require "tiny"; puts "1..1", "#{"not " if RELEASE > 0}ok 1 - tiny"'"""

    assert installed_run(clone({"Gemfile": gemfile}, "bundle lock"), test={"command": test})[0] == {"passed"}


def test_composer_installs_what_is_locked(clone, registry):
    require("composer", "phpunit")
    files = dict(ECOSYSTEMS["phpunit"].files)
    sources = [{"type": "composer", "url": f"{registry.url}/composer"}, {"packagist.org": False}]
    more = {"require": {"acme/tiny": "^1"}, "repositories": sources, "config": {"secure-http": False}}
    files["composer.json"] = json.dumps(json.loads(files["composer.json"]) | more)
    files["tests/DoubleTest.php"] = files["tests/DoubleTest.php"].replace("(8,", "(8 + RELEASE,")

    assert installed_run(clone(files, "composer update --no-install --no-audit"))[0] == {"passed"}


def wrapper(tool):
    """A real wrapper would download its tool. This one starts the machine's, and sets what the tests need."""
    return f'export BY_WRAPPER=yes\nexec {shutil.which(tool)} "$@"\n'


def needing_the_wrapper(files):
    test = "src/test/java/calc/CalcTest.java"
    return files | {
        test: files[test].replace("assertEquals(8,", 'assertEquals(System.getenv("BY_WRAPPER").length() + 5,')
    }


def test_maven_downloads_through_its_wrapper_from_a_mirror_that_needs_a_login(clone, registry, home):
    require("mvn", "javac")
    mirror = f"<mirrors><mirror><id>own</id><url>{registry.url}/maven</url><mirrorOf>*</mirrorOf></mirror></mirrors>"
    server = (
        f"<servers><server><id>own</id><username>{USER}</username><password>{PASSWORD}</password></server></servers>"
    )
    write_files(home, {".m2/settings.xml": f"<settings>{mirror}{server}</settings>"})
    registry.needs_login = True
    files = needing_the_wrapper(ECOSYSTEMS["maven"].files) | {".mvn/maven.config": "", "mvnw": wrapper("mvn")}

    results, said = installed_run(clone(files))

    assert results == {"passed"}
    assert "sh ./mvnw" in said


def test_gradle_downloads_through_its_wrapper(clone, registry, home):
    require("gradle", "javac")
    build = f"apply plugin: 'java'\nrepositories {{ maven {{ url '{registry.url}/maven' }} }}\n"
    build += "dependencies { testImplementation 'junit:junit:4.x' }\n"
    files = needing_the_wrapper(ECOSYSTEMS["gradle"].files) | {"build.gradle": build, "gradlew": wrapper("gradle")}

    results, said = installed_run(clone(files))

    assert results == {"passed"}
    assert "sh ./gradlew" in said


def test_cmake_fetches_content_and_sees_when_a_patch_wants_other_content(clone, registry):
    require("cmake", "make", "cc")
    lists = f"""\
cmake_minimum_required(VERSION 3.24)
project(calc NONE)
include(FetchContent)
FetchContent_Declare(tiny URL {registry.url}/composer/tiny-1.0.0.tar)
FetchContent_MakeAvailable(tiny)
enable_testing()
add_test(NAME tiny COMMAND grep -q RELEASE ${{tiny_SOURCE_DIR}}/tiny.php)
"""
    with open_project(clone({"CMakeLists.txt": lists, "tests/unused.c": ""})) as project:
        assert statuses(project.prover.executor.start(project.base).result().run) == {"tiny": "passed"}
        judgement = project.prove({"CMakeLists.txt": ("1.0.0", "1.1.0")})

    assert judgement.verdict == "inconclusive"
    assert "Set `setup` to `auto`" in judgement.reason


def test_a_wrapper_that_a_workflow_step_has_run_beats_the_maven_on_path(tmp_path, home):
    """As real wrappers do, this one takes a lock beside its download."""
    write_files(home, {".m2/wrapper/dists/maven-9/start": wrapper("mvn"), ".m2/wrapper/dists/maven-9/zip.lck": ""})
    script = 'cd ~/.m2/wrapper/dists/maven-9 && : > zip.lck && cd - >/dev/null && . "$OLDPWD/start"\n'
    maven = ECOSYSTEMS["maven"]

    with open_suite(maven.create(tmp_path / "calc", needing_the_wrapper(maven.files) | {"mvnw": script})) as suite:
        assert set(statuses(suite.run()).values()) == {"passed"}


def test_a_django_site_gets_its_static_files_collected_if_its_tests_need_them(clone):
    storage = "django.contrib.staticfiles.storage.ManifestStaticFilesStorage"
    files = {
        "site/requirements.txt": "django\n",
        "site/manage.py": "import os\nfrom django.core import management\n\n"
        "os.environ['DJANGO_SETTINGS_MODULE'] = 'settings'\nmanagement.execute_from_command_line()\n",
        "site/settings.py": "SECRET_KEY = 'x'\nINSTALLED_APPS = ['django.contrib.staticfiles']\nSTATIC_URL = '/s/'\n"
        f"STATIC_ROOT = 'out'\nSTATICFILES_DIRS = ['css']\nSTORAGES = {{'staticfiles': {{'BACKEND': '{storage}'}}}}\n",
        "site/css/a.css": "",
        "site/tests.py": "from django.templatetags.static import static\nfrom django.test import SimpleTestCase\n\n\n"
        "class Test(SimpleTestCase):\n    def test_style(self):\n        self.assertIn('/s/a.', static('a.css'))\n",
    }

    results, said = installed_run(clone(files))

    assert results == {"passed"}
    assert "collectstatic" in said
