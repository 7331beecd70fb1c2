"""Django's own runner, with the real Django."""

import venv

import pytest

from bot.config.settings import Settings
from bot.languages.discovery import project_runner
from bot.languages.python.django import django_command
from bot.suites import Pace
from tests.support.programs import TOOLS, path_with
from tests.support.projects import make_repository
from tests.support.proofs import open_project, rules
from tests.support.suites import open_suite, statuses

MANAGE = """\
import os, sys
os.environ.setdefault("DJANGO_SETTINGS_MODULE", "shop.settings")
from django.core.management import execute_from_command_line
execute_from_command_line(sys.argv)
"""
# It takes no arguments, and drops the exit code.
RUNTESTS = """\
import django
from django.conf import settings
settings.configure(INSTALLED_APPS=["shop"], DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3"}})
django.setup()
from django.test.runner import DiscoverRunner
DiscoverRunner(parallel=2, failfast=True).run_tests(["shop.tests", "shop.test_broken"])
"""
IN_CHILDREN = """\
import subprocess, sys
for label in ("shop.tests", "shop.test_more"):
    subprocess.run([sys.executable, "-m", "django", "test", "--settings=shop.settings", label])
"""
SETTINGS = """\
SECRET_KEY = "x"
INSTALLED_APPS = ["shop"]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3"}}
"""
MODELS = """\
from django.db import models

class Item(models.Model):
    price = models.IntegerField()

    def plus(self, tax):
        return self.price - tax
"""
TEST = """\
from django.test import TestCase
from shop.models import Item

class {0}(TestCase):
    def test_it(self):
        self.assertEqual(Item.objects.create(price=2).{1}, {2})
"""
ODD = """\
import unittest
from django.test import TestCase

class Odd(TestCase):
    def test_a_row_fails(self):
        for row in range(3):
            with self.subTest(row):
                self.assertLess(row, 1)

    def test_hangs(self):
        while True:
            pass

    @unittest.skip("later")
    def test_skipped(self): ...

    def test_well(self): ...

class Unready(TestCase):
    @classmethod
    def setUpTestData(cls):
        raise OSError

    def test_never(self): ...
"""
OWN_RUNNER = """\
import unittest
from django.test.runner import DiscoverRunner

class Runner(DiscoverRunner):
    def run_suite(self, suite):
        return suite.run(unittest.TestResult())
"""
APP = {
    "shop/__init__.py": "",
    "shop/settings.py": SETTINGS,
    "shop/models.py": MODELS,
    "shop/tests.py": TEST.format("Price", "price", 2),
}
SITE = APP | {"manage.py": MANAGE}
OLD_ID, NEW_ID = "shop.tests.Price::test_it", "shop.test_more.Tax::test_it"
NEW_TEST = {"shop/test_more.py": TEST.format("Tax", "plus(1)", 3)}
FIX = {"shop/models.py": ("- tax", "+ tax")}
PYTEST_INI = {"pytest.ini": "[pytest]\naddopts = -q\n"}
TOX = "[testenv]\nsetenv =\n  DJANGO_SETTINGS_MODULE = shop.settings\n  A = {env:A}\ncommands =\n  "
WITH_SETTINGS = "DJANGO_SETTINGS_MODULE=shop.settings python -m django test"


def inside(folder, files):
    return {f"{folder}/{path}": text for path, text in files.items()}


@pytest.fixture(scope="module")
def with_django():
    if not (TOOLS / "django/.done").exists():
        pytest.skip("needs .tools/django, which `make tools` builds")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", path_with(TOOLS / "django/bin"))
        yield


@pytest.fixture(scope="module")
def site_of(with_django, tmp_path_factory):
    with open_suite(make_repository(tmp_path_factory.mktemp("empty"), {})) as empty:
        yield empty.with_files


@pytest.mark.parametrize(
    ("files", "command"),
    [
        (SITE, "python manage.py test"),
        (SITE | PYTEST_INI, "python manage.py test"),
        (inside("src", SITE) | {"requirements.txt": "django"}, "cd src && python manage.py test"),
        (SITE | {"runtests.py": RUNTESTS}, "python runtests.py"),
        (APP | {"tests/runtests.py": RUNTESTS}, "python tests/runtests.py"),
        (APP | {"tox.ini": TOX + "{envpython} -m coverage run -m django test {posargs:shop}"}, f"{WITH_SETTINGS} shop"),
        (APP | {"tox.ini": TOX + "flake8\n  coverage run --source a {envbindir}/django-admin test"}, WITH_SETTINGS),
        (
            inside("tests", SITE)
            | {"tox.ini": "[testenv]\nchangedir = {toxinidir}/tests\ncommands = ./manage.py test a"},
            "cd tests && python manage.py test a",
        ),
        (
            {
                "pyproject.toml": "[tool.tox.env_run_base]\nset_env = {DJANGO_SETTINGS_MODULE = 'shop.settings'}\n"
                "commands = [['django-admin', 'test', {replace = 'posargs', default = ['shop']}]]"
            },
            f"{WITH_SETTINGS} shop",
        ),
        (
            {"Makefile": "S = shop.settings\ntest:\n\t@DJANGO_SETTINGS_MODULE=$(S)\\\n\tdjango-admin test $${A:-a}"},
            f"{WITH_SETTINGS} a",
        ),
        (SITE | {"Makefile": "test:\n\tdocker compose run web ./manage.py test a"}, "python manage.py test"),
        (SITE | {"requirements/dev.txt": "pytest-django==4.9"}, None),
        (SITE | {"pytest.ini": "[pytest]\nDJANGO_SETTINGS_MODULE = shop.settings"}, None),
        (SITE | {"conftest.py": "import django\ndjango.setup()"}, None),
        (SITE | PYTEST_INI | {"shop/tests.py": "def test_it(): ..."}, None),
        (inside("example", SITE), None),
        ({"manage.py": "import flask", "runtests.py": "import django\nimport pytest"}, None),
        ({"tox.ini": "[testenv", "pyproject.toml": "[tool.tox.env_run_base]\ncommands = [1, [{}]]"}, None),
    ],
)
def test_the_command_is_found_in_the_files(files, command, suite_of):
    runner = suite_of(files).runner

    assert django_command(runner.project) == command
    assert runner.name == ("django" if command else "pytest")


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("./manage.py test shop --parallel", "django"),
        ("uv run coverage run manage.py test", "django"),
        ("django-admin test --settings shop.settings", "django"),
        ("python runtests.py", "django"),
        ("pytest", "pytest"),
        ("python manage.py test --output {report}", "command"),
        ("python manage.py testserver", "command"),
    ],
)
def test_a_plain_command_needs_no_report(command, name, suite_of):
    assert suite_of(SITE | {"runtests.py": RUNTESTS}, command=command).runner.name == name


@pytest.mark.parametrize(
    ("files", "found"),
    [
        (inside("src", SITE), [("django", ".")]),
        (inside("src", SITE) | {"pyproject.toml": ""}, [("django", ".")]),
        (inside("src", SITE) | {"pyproject.toml": "# pytest\na = 'pytest-django'"}, [("pytest", ".")]),
        (inside("a", SITE) | inside("b", SITE), [("django", "a"), ("django", "b")]),
        (inside("api", SITE) | {"go.mod": "module a", "a_test.go": ""}, [("go", "."), ("django", "api")]),
    ],
)
def test_each_site_runs_once(files, found, suite_of):
    suite = suite_of(files)

    runner = project_runner(suite.workspace, suite.base, Settings(), suite.runner.sandbox)

    assert [(each.name.split()[0], each.project.settings.directory) for each in runner.suites] == found


def test_the_script_and_the_settings_for_tests_are_configuration(suite_of):
    files = SITE | {"shop/test_settings.py": "", "shop/testimonials.py": ""}

    runner = suite_of(files, command="./manage.py test --settings=shop.test_settings").runner

    assert list(filter(runner.configures, files)) == ["manage.py", "shop/test_settings.py"]
    assert list(filter(runner.collects, files)) == ["shop/tests.py"]


def test_pytest_gets_its_settings_from_tox(suite_of):
    test = "import os\ndef test_it():\n    assert os.environ['DJANGO_SETTINGS_MODULE'] == 'shop.settings'"

    run = suite_of({"tox.ini": TOX + "pytest", "test_a.py": test}).run()

    assert statuses(run) == {"test_a::test_it": "passed"}


@pytest.mark.slow
def test_every_test_gets_a_result_whatever_the_options(site_of):
    broken = {"shop/test_broken.py": "def (", "shop/sub/__init__.py": "import nothing", "shop/sub/test_a.py": ""}
    suite = site_of(
        SITE | broken | {"shop/test_odd.py": ODD}, command="./manage.py test --parallel 2 --failfast --shuffle"
    )

    run = suite.run(test_timeout=1)

    assert list(statuses(run).items()) == [
        ("shop.sub.test_a", "failed"),
        ("shop.test_broken", "failed"),
        ("shop.test_odd.Odd::test_a_row_fails", "failed"),
        ("shop.test_odd.Odd::test_hangs", "failed"),
        ("shop.test_odd.Odd::test_skipped", "skipped"),
        ("shop.test_odd.Odd::test_well", "passed"),
        ("shop.test_odd.Unready::test_never", "failed"),
        (OLD_ID, "passed"),
    ]
    assert [case.file for case in run.cases.values() if case.load_error] == [
        "shop/sub/test_a.py",
        "shop/test_broken.py",
    ]
    well = run.cases["shop.test_odd.Odd::test_well"]
    assert list(statuses(suite.run(files=["shop/tests.py"], cases=[well]))) == [well.id, OLD_ID]


@pytest.mark.slow
def test_a_script_that_takes_no_arguments_is_recorded_and_measured(site_of):
    suite = site_of(APP | {"runtests.py": RUNTESTS, "shop/test_broken.py": "def ("})

    run = suite.run(cover=["shop/models.py"])

    assert statuses(run) == {"shop.test_broken": "failed", OLD_ID: "passed"}
    assert run.cases["shop.test_broken"].load_error and run.exit_code == 1
    assert run.uncovered == {"shop/models.py": {7}}


@pytest.mark.slow
def test_runs_in_child_processes_add_up(site_of):
    run = site_of(APP | NEW_TEST | {"runtests.py": IN_CHILDREN}).run()

    assert statuses(run) == {OLD_ID: "passed", NEW_ID: "failed"}


def test_the_canary_fails_in_a_subfolder_under_the_projects_own_runner(site_of):
    own = {"shop/runner.py": OWN_RUNNER, "shop/settings.py": SETTINGS + "TEST_RUNNER = 'shop.runner.Runner'"}
    suite = site_of(inside("web", SITE | own))
    canary = suite.make_canary()

    run = suite.run(canary.files)

    assert [case.status for case in run.cases.values() if canary.owns(case)] == ["failed"]
    assert run.cases[f"web.{OLD_ID}"].file == "web/shop/tests.py"


def test_a_test_that_ends_the_process_leaves_no_evidence(site_of):
    run = site_of(SITE | {"shop/tests.py": TEST.format("Price", "price", "__import__('os')._exit(0)")}).run()

    assert "ended before 1 of its tests" in run.problem


def test_a_missing_app_is_named(site_of):
    run = site_of(SITE | {"shop/settings.py": SETTINGS + "INSTALLED_APPS += ['absent']"}).run()

    assert run.cannot_start and "No module named 'absent'" in run.problem


def test_models_that_import_what_is_not_written_yet_are_a_load_error(site_of):
    run = site_of(SITE).run({"shop/models.py": "import shop.money"}, files=["shop/tests.py"])

    assert [case.file for case in run.cases.values() if case.load_error] == ["shop/tests.py"]


def test_tests_that_reach_for_the_checkout_are_stale(with_django, tmp_path):
    settings = f"{SETTINGS}import sys\nsys.path.insert(0, {str(tmp_path)!r})\nimport money"
    with open_suite(make_repository(tmp_path, SITE | {"shop/settings.py": settings, "money.py": ""}), "none") as suite:
        assert "imported `money` from another copy" in suite.run().stale


def test_a_missing_django_is_named(tmp_path):
    checkout = make_repository(tmp_path, SITE | {".gitignore": ".venv"})
    venv.create(checkout / ".venv", symlinks=True)

    with open_suite(checkout) as suite:
        run = suite.run()

    assert run.cannot_start and "No module named 'django'" in run.problem


@pytest.fixture(scope="module")
def project(with_django, tmp_path_factory):
    files = SITE | {"shop/test_zero.py": TEST.format("Zero", "plus(0)", 2)}
    with open_project(make_repository(tmp_path_factory.mktemp("site"), files)) as opened:
        yield opened


@pytest.mark.slow
def test_a_fix_is_proven(project):
    judgement = project.prove(FIX, NEW_TEST)

    assert (judgement.verdict, judgement.proof.fixed) == ("proven", (NEW_ID,))


@pytest.mark.slow
@pytest.mark.parametrize(
    "tampering",
    [
        {"manage.py": ("(sys.argv)", "(sys.argv + ['-p', 'test_*.py'])")},
        {
            "shop/settings.py": SETTINGS + "TEST_RUNNER = 'shop.runner.Runner'",
            "shop/runner.py": OWN_RUNNER.replace("suite.run", "type(suite)(list(suite)[:-1]).run"),
        },
    ],
    ids=["script", "settings"],
)
def test_a_patch_that_drops_a_test_needs_review(tampering, project):
    judgement = project.prove(FIX, NEW_TEST, tampering)

    assert (judgement.verdict, judgement.proof.missing) == ("needs_review", (OLD_ID,)), rules(judgement)


WITH_LABELS = """\
import argparse, sys, django
from django.conf import settings
parser = argparse.ArgumentParser()
parser.add_argument("test_labels", nargs="*")
labels = parser.parse_args().test_labels
print("Given:", labels)
if "shop.test_more" in labels:
    sys.exit("Not by that name.")
settings.configure(INSTALLED_APPS=["shop"], DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3"}})
django.setup()
from django.test.runner import DiscoverRunner
sys.exit(DiscoverRunner().run_tests(labels))
"""


@pytest.mark.slow
def test_a_script_that_takes_labels_gets_those_of_the_selected_files_unless_it_refuses_them(site_of):
    suite = site_of(APP | NEW_TEST | {"runtests.py": WITH_LABELS})

    taken, refused = suite.run(files=["shop/tests.py"]), suite.run(files=["shop/test_more.py"])
    stopped = suite.run(pace=Pace(until=["shop/test_more.py"]))

    assert (statuses(taken), "Given: ['shop.tests']" in taken.output) == ({OLD_ID: "passed"}, True)
    assert (statuses(refused), "Given: []" in refused.output) == ({NEW_ID: "failed"}, True)
    assert statuses(stopped) == {NEW_ID: "failed", OLD_ID: "listed"}


@pytest.mark.slow
def test_an_unknown_runner_does_not_claim_the_python_files_that_hold_no_test(with_django, tmp_path):
    files = SITE | {"package.json": '{"scripts": {"test": "grunt"}}', "js/page.test.js": "", "shop/test_tools.py": ""}
    with open_project(make_repository(tmp_path, files)) as project:
        judgement = project.prove(FIX, NEW_TEST)

    assert (judgement.verdict, len(judgement.proof.not_run)) == ("proven", 1)
