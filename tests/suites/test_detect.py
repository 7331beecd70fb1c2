import json

import pytest

from bot.config.settings import SuiteSettings
from bot.languages.detection import detect_runner
from bot.languages.manifests import changes_build
from bot.workspace import open_workspace
from tests.support.projects import make_repository
from tests.support.suites import open_suite


def package(script=None, **more):
    return {"package.json": json.dumps({"scripts": {"test": script} if script else {}} | more)}


def empty(*paths):
    return dict.fromkeys(paths, "")


@pytest.fixture
def detect(tmp_path):
    with open_workspace(make_repository(tmp_path, {})) as workspace:

        def detect(files, **settings):
            tree = workspace.compose(workspace.tracked_tree(), {path: text.encode() for path, text in files.items()})
            return detect_runner(workspace, tree, SuiteSettings(**settings), sandbox=None)

        yield detect


@pytest.mark.parametrize(
    ("files", "name"),
    [
        (empty("README.md"), "pytest"),
        (empty("calc.py", "test_calc.py") | package(devDependencies={"prettier": "3"}), "pytest"),
        (empty("pyproject.toml", "Cargo.toml", "src/lib.rs", "tests/test_a.py"), "pytest"),
        (empty("Cargo.toml", "src/lib.rs", "tools/test_release.py"), "cargo"),
        (empty("go.mod", "a.go", "a_test.go", "docs/site.js") | package("jest"), "go"),
        (empty("pyproject.toml", "tools/a.py", "a.test.ts") | package("vitest run"), "vitest"),
        (package(devDependencies={"mocha": "11"}), "mocha"),
        ({"package.json": "\ufeff" + package("jest")["package.json"] + "\r\n"}, "jest"),
        (empty("index.js") | {"package.json": "{"}, "node"),
        (empty("index.js", "index.test.js"), "node"),
        (empty("settings.gradle.kts"), "gradle"),
        (empty("index.js", "test.js") | package("ava"), "none"),
        (empty("Gemfile", "lib/a.rb", "tools/release.py"), "none"),
        (empty("server/go.mod", "server/a.go"), "none"),
    ],
)
def test_the_runner_is_chosen_from_the_files(detect, files, name):
    assert detect(files).name == name


@pytest.mark.parametrize(
    ("command", "name", "test_file"),
    [
        ("TZ=UTC uv run pytest -q", "pytest", "test_a.py"),
        ("cd . && pytest --junitxml={report}", "command", "test_a.py"),
        ("pytest -q # all", "command", "test_a.py"),
        ("npm test", "jest", "a.test.js"),
        ("npx vitest run --reporter=junit --outputFile={report}", "command", "a.test.js"),
        ("go test -race ./...", "go", "a_test.go"),
        ("gotestsum --junitfile {report}", "command", "a_test.go"),
        ("cargo test --all-features", "cargo", "tests/a.rs"),
        ("./gradlew check", "gradle", "src/test/kotlin/ATest.kt"),
        ("make check JUNIT={report}", "command", "a.test.js"),
    ],
)
def test_a_command_shows_which_runner_is_behind_it(detect, command, name, test_file):
    runner = detect(package("jest"), command=command)
    assert runner.name == name
    assert runner.collects(test_file) and command.replace("npm test", "jest") in runner.describe()


def test_an_unknown_runner_gives_no_evidence_and_says_what_to_set(tmp_path):
    with open_suite(make_repository(tmp_path, empty("lib/a.rb", "spec/a_spec.rb"))) as suite:
        assert "Set `test.command`" in suite.run().problem
        assert suite.make_canary() is None and suite.runner.collects("spec/a_spec.rb")


@pytest.mark.parametrize(
    ("files", "built", "read_afresh"),
    [
        (empty("setup.py"), ["requirements/dev.txt", "uv.lock", "pkg/_fast.pyx"], ["pkg/a.py", "tests/data/a.c"]),
        (empty("setup.py"), ["tests/requirements.txt"], ["docs/requirements.txt", "tests/data/pyproject.toml"]),
        (package("jest"), ["yarn.lock", "src/addon.cc"], ["src/a.ts", "test/fixtures/package.json"]),
        (package("mocha") | {"test/a.js": "require('../dist/a')"}, ["src/a.ts"], ["test/a.js"]),
        (package("mocha", main="lib/a.js") | {"test/a.js": "require('..')"}, ["src/a.ts"], ["README.md"]),
        (package("mocha") | {"test/a.js": "require('../lib/a')", "lib/a.js": ""}, [], ["index.d.ts", "lib/a.js"]),
        (empty("Cargo.toml"), [], ["src/lib.rs", "Cargo.toml"]),
    ],
)
def test_only_what_the_test_run_does_not_build_needs_setup(detect, files, built, read_afresh):
    assert list(filter(detect(files).needs_setup, built + read_afresh)) == built


@pytest.mark.parametrize(
    ("command", "scripts"),
    [
        ("python -u check.py calc.py {report}", ["check.py"]),
        ("timeout 60 python -m check {report}", ["check.py"]),
        ("cc calc.c -o a && ./run.sh {report}", ["run.sh"]),
    ],
)
def test_only_the_script_that_a_command_starts_is_configuration(detect, command, scripts):
    files = ["calc.c", "calc.py", "check.py", "run.sh"]
    assert list(filter(detect(empty(*files), command=command).configures, files)) == scripts


def test_files_that_the_test_script_loads_are_configuration(detect):
    runner = detect(package("mocha --require ./boot.js test/a.js"))
    assert list(filter(runner.configures, ["boot.js", ".mocharc.yml", "test/a.js", "a.js"])) == [
        "boot.js",
        ".mocharc.yml",
    ]


@pytest.mark.parametrize(
    ("path", "old", "new", "expected"),
    [
        ("pyproject.toml", '[project]\nversion = "1"', '[project]\nversion = "2"\n[tool.ruff]\nfix = true', False),
        ("pyproject.toml", "[project]", '[project]\ndependencies = ["attrs"]', True),
        ("pyproject.toml", "", '[tool.poetry.dependencies]\nattrs = "*"', True),
        ("pyproject.toml", "", "[", True),
        ("setup.cfg", "[flake8]\nx = 1", "[flake8]\nx = 2", False),
        ("setup.cfg", "", "[options]\ninstall_requires = attrs", True),
        ("package.json", '{"scripts": {"test": "a"}}', '{"scripts": {"test": "b"}}', False),
        ("package.json", "{}", '{"devDependencies": {"a": "1"}}', True),
        ("requirements.txt", "a\nb\n", "\ufeff# Why.\r\nb  # Too.\r\n\r\na\r\n", False),
        ("requirements.txt", "a==1\n", "a==2\n", True),
        ("setup.py", 'setup(version="1")', '# Why.\nsetup(version="2")', False),
        ("setup.py", *(f'VERSION = "{n}"\nsetup(version=VERSION)' for n in "12"), False),
        ("setup.py", "setup()", 'setup(install_requires=["attrs"])', True),
        ("package-lock.json", '{"packages": {"": {"version": "1"}}}', '{"packages": {"": {"version": "2"}}}', False),
        ("package-lock.json", '{"packages": {"a": {"version": "1"}}}', '{"packages": {"a": {"version": "2"}}}', True),
        ("uv.lock", *(f'[[package]]\nversion = "{n}"\nsource = {{editable = "."}}' for n in "12"), False),
        ("uv.lock", *(f'[[package]]\nversion = "{n}"\nsource = {{registry = "r"}}' for n in "12"), True),
        ("src/fast.c", "a", "b", True),
    ],
)
def test_a_manifest_changes_the_build_only_through_what_is_installed(path, old, new, expected):
    assert changes_build(path, old.encode(), new.encode()) == expected
