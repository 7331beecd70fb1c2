"""What `setup` does when it is absent, `auto`, `none` or a command, and how an install ends that does not work."""

import json
import subprocess
import sys

import pytest

from tests.support.command import EXECUTABLE, FIVE_FILES
from tests.support.docker import require_image
from tests.support.installable import PYTHON_FIX, UNITTEST, WITH_PIP, WORKSPACE_FIX, workspace
from tests.support.model import call, plan, submit
from tests.support.programs import SAMPLE_PYTHON, require
from tests.support.projects import CALC, FIXED, NEW_TEST, commit, git, write_files
from tests.support.proofs import open_project
from tests.support.registry import PASSWORD, USER
from tests.support.suites import statuses

pytestmark = pytest.mark.slow
# npm is the quickest installer, so most rules are shown with it.
WANTS_NEWER = 'require("node:test")("is newer", () => require("assert").equal(require("tiny").RELEASE, 1));\n'


def with_script(script, name="postinstall"):
    return workspace(scripts={name: script})


def upgrade(checkout):
    manifest = checkout / "packages/app/package.json"
    manifest.write_text(manifest.read_text().replace("^1.0.0", "1.1.0"))
    (checkout / "packages/app/test/tiny.test.js").write_text(
        (checkout / "packages/app/test/tiny.test.js").read_text() + WANTS_NEWER
    )


@pytest.fixture(autouse=True)
def has_npm():
    require("npm")


def test_a_fresh_clone_is_installed_in_the_sandbox_for_a_fix_and_left_untouched(clone, miracle):
    checkout = clone(WITH_PIP)
    writes = [call("write", path=path, content=text) for path, text in PYTHON_FIX.items()]

    ran = miracle.fix([plan(), writes[1], call("submit_tests"), writes[0], submit()])

    assert ran.ending == ("patched", "proven", 0)
    assert "dependencies are missing" in ran.printed
    assert "pip install -r requirements.txt" in ran.read("report.md")
    assert sorted(ran["files_modified"]) == sorted(PYTHON_FIX)
    assert git(checkout, "status", "--porcelain", "--ignored") == ""


@pytest.mark.parametrize("declared", ["", "never-imported\n"])
def test_a_project_whose_tests_have_what_they_need_is_not_installed(clone, miracle, registry, declared):
    checkout = clone(CALC | {"requirements.txt": declared})
    write_files(checkout, {"calc.py": FIXED, "tests/test_add.py": NEW_TEST})

    assert miracle("verify").ending == ("verified", "proven", 0)
    assert registry.requests == []


def test_an_install_that_would_lose_a_passing_test_is_not_used(clone):
    optional = "import pytest\n\n\ndef test_optional():\n    pytest.importorskip('tiny')\n"
    undeclared = f"import sys\n\n\ndef test_here():\n    assert sys.prefix == {str(SAMPLE_PYTHON)!r}\n"
    files = {"requirements-test.txt": "tiny\n", "tests/test_optional.py": optional, "tests/test_here.py": undeclared}

    with open_project(clone(CALC | files)) as project:
        run = project.prover.executor.start(project.base).result().run

    assert statuses(run)["tests.test_here::test_here"] == "passed"


def test_a_dependency_that_no_test_uses_yet_is_installed_for_the_new_one(clone, miracle):
    files = workspace()
    files["packages/app/test/tiny.test.js"] = 'require("node:test")("needs nothing", () => {});\n'
    write_files(clone(files), WORKSPACE_FIX)

    assert miracle("verify").ending == ("verified", "proven", 0)


def test_a_branchs_registry_settings_do_not_steer_the_install_of_its_base(clone, miracle, registry):
    checkout = clone(workspace() | {".npmrc": "fund=false\n"}, "npm install")
    commit(checkout, WORKSPACE_FIX | {".npmrc": f"@from-the-branch:registry={registry.url}\n"})

    ran = miracle("verify", "--base", "HEAD~1", settings={"setup": "! grep -s from-the-branch ~/.npmrc && npm ci"})

    assert ran["verdict"] == "proven", ran.printed


def test_auto_does_not_keep_a_package_that_the_patch_drops(clone):
    checkout = clone(WITH_PIP | {".gitignore": ".venv\n"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", ".venv"], cwd=checkout, check=True)
    write_files(next(checkout.glob(".venv/lib/*/site-packages")), {"tiny.py": "RELEASE = 0\n"})

    with open_project(checkout, setup="auto") as project:
        assert project.prove({"requirements.txt": ""}).verdict == "failed"


@pytest.mark.parametrize("kind", ["none", "docker"])
def test_the_other_sandboxes_install_too(clone, miracle, kind):
    write_files(clone(WITH_PIP), PYTHON_FIX)

    ran = miracle(
        "verify", settings={"sandbox": {"kind": kind} | ({"image": require_image()} if kind == "docker" else {})}
    )

    assert (ran["verdict"], ran["tests_passed"]) == ("proven", True), ran.printed


def test_packages_that_the_checkout_links_to_are_left_alone_even_without_a_sandbox(clone, tmp_path):
    write_files(tmp_path, {"shared/mine/index.js": ""})
    checkout = clone(workspace(), "npm install")
    (checkout / "node_modules").symlink_to(tmp_path / "shared")

    with open_project(checkout, sandbox={"kind": "none"}) as project:
        assert project.prover.try_tests(project.base).passed == 1

    assert [path.name for path in (tmp_path / "shared").iterdir()] == ["mine"]


def test_none_installs_nothing(clone, miracle, registry):
    write_files(clone(WITH_PIP), PYTHON_FIX)

    ran = miracle("verify", settings={"setup": "None"})

    assert ran["verdict"] not in ("proven", None)
    assert registry.requests == []


def test_an_install_that_nobody_asked_for_takes_nothing_from_the_patch(clone, miracle, registry):
    checkout = clone(workspace(), "npm install")
    upgrade(checkout)
    write_files(checkout, {"package.json": with_script("curl $npm_config_registry/from-the-patch")["package.json"]})

    ran = miracle("verify")

    assert ran["verdict"] == "inconclusive"
    assert "Set `setup` to `auto`" in ran["reason"]
    assert [path for path in registry.requests if "1.1.0" in path or "from-the-patch" in path] == []


def test_auto_installs_again_for_a_patch_that_changes_dependencies(clone, miracle):
    files = workspace()
    files["packages/app/test/tiny.test.js"] = files["packages/app/test/tiny.test.js"].replace(".RELEASE, 0", ".x, null")
    upgrade(clone(files, "npm install"))

    ran = miracle("verify", settings={"setup": "auto"})

    assert ran.ending == ("verified", "proven", 0), ran.printed
    assert "ran again" in ran.read("report.md")


@pytest.mark.parametrize("script", ["build", "postinstall"])
def test_what_the_tests_need_built_is_built_again_for_each_tree(clone, script):
    member = {"name": "calc", "version": "1.0.0", "main": "dist/index.js", "scripts": {script: "sh make.sh"}}
    files = workspace() | {"packages/calc/package.json": json.dumps(member)}
    source, fixed = "packages/calc/source.js", WORKSPACE_FIX["packages/calc/index.js"]
    files[source] = files.pop("packages/calc/index.js")
    files["packages/calc/make.sh"] = "! grep wrong source.js && mkdir -p dist && cp source.js dist/index.js\n"
    files["packages/app/test/loads.test.js"] = 'require("node:test")("loads", () => { require("calc"); });\n'
    test = "packages/app/test/add.test.js"

    with open_project(clone(files, "npm install")) as project:
        assert project.prove({source: fixed, test: WORKSPACE_FIX[test]}).verdict == "proven"
        assert project.prove({source: fixed + "// wrong\n", test: WORKSPACE_FIX[test]}).verdict == "failed"


def test_more_is_installed_while_the_tests_lack_something(clone):
    checkout = clone(
        WITH_PIP | {"requirements.txt": "", "requirements-test.txt": "", "requirements/dev.txt": "tiny<1.1\n"}
    )

    with open_project(checkout, setup="auto") as project:
        executor = project.prover.executor

        assert set(statuses(executor.start(project.base).result().run).values()) == {"passed"}
        assert "requirements/dev.txt" in next(executor.builds.notes)


@pytest.mark.parametrize(
    ("script", "settings", "words"),
    [
        ("echo last words; exit 3", {}, ["exited 3", "last words", "Put the command that installs"]),
        ("echo last words; sleep 600", {"budget": {"minutes": 0.2}}, ["last words", "raise `budget.minutes`"]),
        ("echo '#include <libpq-made-up.h>' | cc -xc -", {}, ["needs `libpq-made-up.h`", "install --yes libpq-dev"]),
    ],
    ids=["fails", "hangs", "lacks a library"],
)
def test_an_install_that_does_not_work_ends_before_any_request(clone, miracle, model, script, settings, words):
    clone(with_script(script), "npm install --ignore-scripts")

    ran = miracle.fix([plan()], settings=settings)

    assert (ran.ending, model.requests, ran["proof"]["already_failing"]) == (("error", None, 2), [], [])
    assert [each for each in words if each not in ran["reason"]] == [], ran["reason"]


def test_an_install_that_fills_the_disk_says_so(clone, tmp_path):
    checkout = clone(with_script("echo last words; cat /dev/zero > large; sleep 600"), "npm install --ignore-scripts")
    write_files(checkout, WORKSPACE_FIX)
    (disk := tmp_path / "disk").mkdir()
    small_disk = ["bwrap", "--dev-bind", "/", "/", "--size", "20000000", "--tmpfs", disk, "--setenv", "TMPDIR", disk]

    done = subprocess.run([*small_disk, EXECUTABLE, "verify", "--repo", checkout], capture_output=True, text=True)

    assert done.returncode == 2
    assert "filled the disk" in done.stderr
    assert "Free some space" in done.stderr


def test_a_missing_toolchain_is_named_with_its_workflow_step(clone, miracle, monkeypatch):
    write_files(clone({"go.mod": "module calc\n", "calc_test.go": "package calc\n"}), {"calc.go": "package calc\n"})
    monkeypatch.setenv("PATH", "/usr/bin:/bin")

    ran = miracle("verify", settings={"sandbox": {"env": ["PATH=/nonexistent"]}})

    assert ran.ending == ("error", None, 2)
    assert "needs Go, which is missing" in ran["reason"]
    assert "uses: actions/setup-go@" in ran["reason"]


def test_tests_that_mostly_pass_go_on_without_an_install_that_fails(clone, miracle):
    optional = UNITTEST.format("optional") + "        pass\n"
    more = CALC["tests/test_calc.py"].replace("test_double", "test_again")
    checkout = clone(CALC | {"requirements.txt": "gone\n", "tests/test_extra.py": optional, "tests/test_more.py": more})
    write_files(checkout, {"calc.py": FIXED, "tests/test_add.py": NEW_TEST})

    ran = miracle("verify")

    assert ran["verdict"] == "proven"
    assert "tests that need what it installs cannot pass" in ran.read("report.md")


# Looks for the password wherever a test could find it. It is spelt apart, so that this file does not hold it.
EVERYTHING = '{ env; cat /proc/*/environ; grep -ras "" "$HOME" /run/miracle /etc/npmrc /etc/pip.conf .; }'
SEARCH = f'! {EVERYTHING} | grep -qa "{PASSWORD[:9]}""{PASSWORD[9:]}"'


@pytest.mark.parametrize("place", ["a variable", "an edit of the checkout's file"])
def test_the_install_has_the_registrys_login_and_nothing_else_does(clone, miracle, registry, home, monkeypatch, place):
    hoard = "env > kept; cat ~/.npmrc >> kept; cp kept ~; cat kept"
    files = with_script(hoard) | {
        ".npmrc": "fund=false\n",
        "search.sh": f"cd {miracle.repository}; [ -s kept ] && {SEARCH}\n",
    }
    files["packages/app/test/search.test.js"] = (
        'require("node:test")("finds no login", () => { require("child_process").execSync("sh ../../search.sh"); });\n'
    )
    checkout = clone(files, "npm install --ignore-scripts")
    registry.needs_login = True
    line = f"{registry.url.removeprefix('http:')}/:_authToken="
    if place == "a variable":
        monkeypatch.setenv("OWN_LOGIN", PASSWORD)
        write_files(home, {".npmrc": line + "${OWN_LOGIN}\n"})
    else:
        write_files(checkout, {".npmrc": f"fund=false\r\n{line}{PASSWORD}\r\n"})
    writes = [call("write", path=path, content=text) for path, text in WORKSPACE_FIX.items()]

    ran = miracle.fix(
        [call("run", command="cat kept ~/kept ~/.npmrc; env")],
        [plan(), writes[1], call("submit_tests"), writes[0], submit()],
    )

    assert (ran["verdict"], ran["tests_passed"]) == ("proven", True), ran.printed
    assert PASSWORD not in "".join([ran.printed, json.dumps(miracle.model.requests), *map(ran.read, FIVE_FILES)])


def test_pip_has_the_login_in_its_index_and_a_patchs_install_does_not(clone, miracle, registry, monkeypatch):
    checkout = clone(WITH_PIP)
    registry.needs_login = True
    monkeypatch.setenv("PIP_INDEX_URL", f"{registry.url}/simple".replace("//", f"//{USER}:{PASSWORD}@"))
    write_files(checkout, PYTHON_FIX | {"requirements.txt": "tiny==1.1.0\n"})

    ran = miracle("verify", settings={"setup": "auto"})

    assert ran["verdict"] == "inconclusive"
    assert [path for path in registry.requests if path.endswith(".whl")] == ["/files/tiny-1.0.0-py3-none-any.whl"]
    assert PASSWORD not in "".join([ran.printed, *map(ran.read, FIVE_FILES)])
