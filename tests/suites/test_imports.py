"""However the project is installed, its tests must import the code in the tree."""

import json
import sysconfig
import venv

import pytest

from tests.support.ecosystems import ECOSYSTEMS
from tests.support.projects import BUGGY, FIXED, make_repository, write_files
from tests.support.suites import open_suite, statuses

UNITTEST = ECOSYSTEMS["unittest"]
PASSED = {UNITTEST.new_id: "passed"}


def project(path, source="src/calc/__init__.py", extra=None):
    """Returns where its packages are installed."""
    files = {source: BUGGY, "pyproject.toml": '[project]\nname = "calc"\n', ".gitignore": ".venv\n"}
    make_repository(path, files | UNITTEST.new_test | (extra or {}))
    venv.create(path / ".venv", symlinks=True)
    [packages] = path.glob(".venv/lib/*/site-packages")
    return packages


def install(packages, files, name="calc", origin=None):
    """What pip leaves."""
    records = {f"{name}-1.dist-info/RECORD": "".join(f"{file},,\n" for file in files)}
    if origin:
        records[f"{name}-1.dist-info/direct_url.json"] = json.dumps({"url": origin.as_uri(), "dir_info": {}})
    write_files(packages, files | records)


def test_a_source_folder_that_is_not_installed_is_imported(tmp_path):
    project(tmp_path)
    with open_suite(tmp_path) as suite:
        assert statuses(suite.run({"src/calc/__init__.py": FIXED})) == PASSED


@pytest.mark.parametrize("kind", ["bubblewrap", "none"])
@pytest.mark.parametrize("folder", ["src", "code", "packages/calc/src"])
def test_an_editable_install_leads_to_the_tree(kind, folder, tmp_path):
    packages = project(tmp_path, f"{folder}/calc/__init__.py")
    (packages / "calc.pth").write_text(f"{tmp_path / folder}\n")
    with open_suite(tmp_path, kind) as suite:
        run = suite.run({f"{folder}/calc/__init__.py": FIXED})
    assert (statuses(run), run.stale) == (PASSED, None)


@pytest.mark.parametrize("kind", ["bubblewrap", "none"])
@pytest.mark.parametrize("from_index", [False, True])
def test_a_plain_install_gives_way_to_the_tree_and_lends_what_the_build_made(kind, from_index, tmp_path):
    packages = project(tmp_path, extra={"src/calc/old.py": ""})
    installed = {"calc/__init__.py": BUGGY, "calc/old.py": "", "calc/_version.py": ""}
    install(packages, installed, origin=None if from_index else tmp_path)
    checks = "import importlib.util\nfrom calc import _version\nassert not importlib.util.find_spec('calc.old')\n"
    with open_suite(tmp_path, kind) as suite:
        run = suite.run({"src/calc/__init__.py": checks + FIXED, "src/calc/old.py": None})

    assert (statuses(run), run.stale) == (PASSED, None)
    assert (packages / "calc/__init__.py").read_text() == BUGGY


def test_a_command_that_sets_its_own_import_path_still_gets_the_tree(tmp_path):
    packages = project(tmp_path)
    install(packages, {"calc/__init__.py": BUGGY}, origin=tmp_path)
    command = f"PYTHONPATH={sysconfig.get_path('purelib')} python -m pytest --junitxml={{report}}"
    with open_suite(tmp_path, command=command) as suite:
        assert statuses(suite.run({"src/calc/__init__.py": FIXED})) == PASSED


def test_a_package_in_a_shared_namespace_is_replaced_alone(tmp_path):
    test = "from acme.other import one\n" + UNITTEST.new_test["tests/test_add.py"].replace("calc", "acme.calc")
    packages = project(tmp_path, "src/acme/calc.py", {"tests/test_add.py": test})
    install(packages, {"acme/calc.py": BUGGY}, origin=tmp_path)
    install(packages, {"acme/other.py": "one = 1\n"}, "other")
    with open_suite(tmp_path) as suite:
        run = suite.run({"src/acme/calc.py": FIXED})
    assert (statuses(run), run.stale) == (PASSED, None)


def test_another_package_with_the_name_of_a_source_folder_is_left_alone(tmp_path):
    packages = project(tmp_path, "calc.py", {"src/store/keys.py": ""})
    install(packages, {"store/__init__.py": "theirs = 1\n"}, "store")
    with open_suite(tmp_path) as suite:
        run = suite.run({"calc.py": "from store import theirs\n" + FIXED})
    assert (statuses(run), run.stale) == (PASSED, None)


def test_an_installed_copy_whose_sources_are_not_found_is_stale(tmp_path):
    install(project(tmp_path, "code/__init__.py"), {"calc/__init__.py": BUGGY}, origin=tmp_path)
    with open_suite(tmp_path) as suite:
        assert "installed copy of `calc`" in suite.run().stale


def test_tests_that_reach_for_the_checkout_are_stale(tmp_path):
    test = f"import sys\nsys.path.insert(0, {str(tmp_path)!r})\n" + UNITTEST.new_test["tests/test_add.py"]
    project(tmp_path, "calc.py", {"tests/test_add.py": test})
    with open_suite(tmp_path, "none") as suite:
        assert "imported `calc` from another copy" in suite.run({"calc.py": FIXED}).stale


def test_a_main_module_in_the_root_is_not_taken_for_the_runners(tmp_path):
    with open_suite(ECOSYSTEMS["pytest"].create(tmp_path, {"__main__.py": ""})) as suite:
        assert suite.run().stale is None
