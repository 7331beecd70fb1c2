import json

import pytest

from bot.languages.detection import plain_call


def package(script=None, **more):
    return {"package.json": json.dumps({"scripts": {"test": script} if script else {}} | more)}


def empty(*paths):
    return dict.fromkeys(paths, "")


@pytest.fixture
def detect(suite_of):
    return lambda files, **settings: suite_of(files, **settings).runner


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
        (empty("index.js", "test.js") | package("karma start"), "none"),
        (empty("composer.json", "src/a.php", "tools/release.py"), "none"),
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
        ("(pytest --junitxml={report})", "command", "test_a.py"),
        ('pytest -n "$(nproc)"', "pytest", "test_a.py"),
        ("cargo build && npm test -- {report}", "command", "a.test.js"),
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
    assert runner.collects(test_file) and ("jest" if command == "npm test" else command) in runner.describe()


def test_the_runner_in_a_subshell_is_found_with_the_folder_that_it_changes_to(detect):
    files = ["api/check.sh", "api/conftest.py", "web/check.sh"]
    runner = detect(package("jest") | empty(*files), command="(cd api && pytest && sh check.sh {report})")

    assert runner.name == "command" and runner.collects("api/test_a.py")
    assert list(filter(runner.configures, files)) == ["api/check.sh", "api/conftest.py"]


@pytest.mark.parametrize("command", ["(cd api && pytest)", "(pytest)", "pytest | tee log", "PYTHONPATH=src pytest", ""])
def test_no_runner_takes_the_place_of_a_command_that_does_more(command):
    assert plain_call(lambda path: "", command) is None


def test_an_unknown_runner_gives_no_evidence_and_says_what_to_set(suite_of):
    suite = suite_of(empty("src/Calc.php", "tests/CalcTest.php"))
    assert "Set `test.command`" in suite.run().problem
    assert suite.make_canary() is None and suite.runner.collects("tests/CalcTest.php")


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
