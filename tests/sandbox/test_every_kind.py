"""What all three sandboxes promise."""

import shutil
import tempfile
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from bot.config.settings import SandboxSettings
from bot.core.errors import MiracleError, SetupError, Stopped
from bot.sandbox import base, open_sandbox
from tests.support.clients import call_on
from tests.support.docker import require_image
from tests.support.folders import state
from tests.support.processes import running, wait_until
from tests.support.projects import commit


def sleeper():
    """A command that no other test runs, so that it can be looked for."""
    return f"sleep 300.{uuid.uuid4().int % 10**12}"


def test_a_command_gives_its_exit_code_and_both_streams_in_order(shell_in, kind):
    finished = shell_in(kind).run(r"echo one; echo two >&2; cat; printf '\377ü'; [[ a == a ]] && exit 3")

    assert (finished.exit_code, finished.output, finished.timed_out) == (3, "one\ntwo\n\ufffdü", False)


def test_the_projects_tests_and_git_work_and_only_the_copy_changes(shell_in, kind, shared_project):
    checkout = shared_project[0].checkout
    before = state(checkout)
    shell = shell_in(kind)
    inside = shell.sandbox.inside(shell.dirs)

    said = shell.says(
        f"python3 -m pytest -q .. --junitxml={inside.exchange}/report.xml | tail -1; git describe --tags; pwd; "
        'git commit -q --allow-empty -m x && echo "$GIVEN" > ~/note && echo new > made',
        directory="tests",
        env={"GIVEN": "two words"},
    ).splitlines()

    assert ("1 passed" in said[0], said[1:]) == (True, ["v2", f"{inside.tree}/tests"])
    assert (shell.dirs.exchange / "report.xml").is_file()
    assert (shell.dirs.home / "note").read_text() == "two words\n"
    assert (shell.dirs.tree / "tests/made").is_file()
    assert state(checkout) == before


def test_only_named_variables_get_through(enter, kind, monkeypatch):
    for name in ("OPENAI_API_KEY", "GITHUB_TOKEN", "DATABASE_URL", "PYTHONSTARTUP", "GITHUB_ENV"):
        monkeypatch.setenv(name, "made-up-secret")
    monkeypatch.setenv("DJANGO_SETTINGS_MODULE", "shop.settings")

    said = enter(kind, env=["DJANGO_SETTINGS_MODULE", "MODE=a=b", "UNSET"]).says("env").splitlines()

    assert {"DJANGO_SETTINGS_MODULE=shop.settings", "MODE=a=b", "CI=true"} <= set(said)
    assert not [line for line in said if "made-up-secret" in line or line.startswith("UNSET")]


def test_setup_gets_the_network_and_the_indexes_without_their_logins(enter, kind, serve, monkeypatch, tmp_path):
    (tmp_path / "ca.crt").write_text("certificate\n")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.crt"))
    monkeypatch.setenv("PIP_INDEX_URL", "https://me:made-up@secret@index.invalid/simple")

    said = enter(kind).says(f'{call_on(serve())}; echo "$PIP_INDEX_URL"; cat "$SSL_CERT_FILE"', network=True)

    assert said.splitlines() == ["served 0", "https://index.invalid/simple", "certificate"]


def test_nothing_outlives_its_command(shell_in, kind):
    sleep = sleeper()

    said = shell_in(kind).says(f"{sleep} & setsid {sleep} >/dev/null 2>&1 & sleep 0.1; echo done")

    assert said == "done"
    wait_until(lambda: not running(sleep))


def test_a_command_past_its_time_is_ended_and_its_output_kept(shell_in, kind):
    sleep = sleeper()

    finished = shell_in(kind).run(f"trap '' TERM; echo begun; exec >&- 2>&-; {sleep}", timeout=1)

    assert finished.timed_out
    assert finished.output == "begun\n\n[Stopped: it ran for more than 1 s.]\n"
    wait_until(lambda: not running(sleep))


def test_endless_output_is_cut_to_its_head_and_tail(shell_in, kind, monkeypatch):
    monkeypatch.setattr(base, "MOST_OUTPUT", 5_000_000)

    finished = shell_in(kind).run("echo first; yes")

    assert finished.output.startswith("first\ny\n")
    assert "bytes left out" in finished.output
    assert finished.output.endswith("it printed more than 5,000,000 bytes.]\n")
    assert len(finished.output) < base.KEPT_OUTPUT + 200


def test_memory_is_limited_but_address_space_is_not(shell_in, kind):
    shell = shell_in(kind, memory_mb=100, processes=50)

    reserved = shell.says("python3 -c 'import mmap; print(len(mmap.mmap(-1, 2**36, prot=0, flags=mmap.MAP_PRIVATE)))'")
    used = shell.run("""python3 -c 'import time; block = b"x" * 150_000_000; time.sleep(30)'""")

    assert reserved == str(2**36)
    assert used.exit_code == 137
    assert "sandbox.memory_mb" in used.output


def test_the_number_of_processes_is_limited(shell_in, kind):
    spawn = "import subprocess, time; [subprocess.Popen(['sleep', '30']) for _ in range(80)]; time.sleep(9)"

    finished = shell_in(kind, memory_mb=100, processes=50).run(f'python3 -c "{spawn}"')

    assert finished.exit_code != 0
    assert "sandbox.processes" in finished.output or "Resource temporarily unavailable" in finished.output


def test_stop_ends_every_command_and_refuses_new_ones(enter, kind):
    shell, sleep = enter(kind), sleeper()
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(shell.run, f"touch {name}; {sleep}") for name in "ab"]
        wait_until(lambda: all((shell.dirs.tree / name).exists() for name in "ab"))

        shell.sandbox.stop()

    assert [type(run.exception()) for run in runs] == [Stopped] * 2
    wait_until(lambda: not running(sleep))
    with pytest.raises(MiracleError, match="stopped"):
        shell.run("true")


def test_bad_commands_fail_like_any_other(shell_in, kind):
    shell = shell_in(kind)

    runs = [
        shell.run("a\0b"),
        shell.run("x" * 200_000),
        shell.run("true", directory="absent"),
        shell.run("nothing-\ud800"),
    ]

    assert [run.exit_code for run in runs] == [126, 126, 126, 127]


def test_the_projects_own_environment_comes_first_and_points_at_the_copy(enter, shell_in, kind, calc):
    commit(calc, {"src/shop.py": "PLACE = 'checkout'"})
    made = shell_in(kind)
    made.says("python3 -m venv --without-pip .venv")
    shutil.copytree(made.dirs.tree / ".venv", calc / ".venv", symlinks=True)
    (next(calc.glob(".venv/lib/*/site-packages")) / "shop.pth").write_text(f"{calc}/src\n")
    (calc / ".venv/bin/tool").write_text(f"#!{calc}/.venv/bin/python\nimport shop, sys; print(shop.PLACE, sys.prefix)")
    (calc / ".venv/bin/tool").chmod(0o755)
    shell = enter(kind)

    said = shell.says("echo \"PLACE = 'copy'\" > ../src/shop.py; tool", directory="tests")

    assert said == f"copy {shell.sandbox.inside(shell.dirs).tree}/.venv"


def test_the_fingerprint_follows_what_commands_see(kind, calc, monkeypatch):
    def fingerprint(mode):
        monkeypatch.setenv("MODE", mode)
        monkeypatch.setenv("UNSEEN", str(uuid.uuid4()))
        settings = SandboxSettings(kind=kind, env=["MODE"], image=require_image() if kind == "docker" else None)
        with open_sandbox(settings, calc) as sandbox:
            return sandbox.fingerprint

    assert fingerprint("a") == fingerprint("a") != fingerprint("b")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"env": ["OPENAI_API_KEY"]}, "OPENAI_API_KEY=placeholder"),
        ({"env": ["not a name"]}, "NAME=value"),
        ({"mounts": ["absent"]}, "Create it"),
        ({"mounts": [".."]}, "narrower"),
        ({"mounts": [".git/config"]}, "narrower"),
        ({"kind": "docker"}, "sandbox.image"),
    ],
)
def test_a_bad_setting_is_explained_and_leaves_nothing_behind(calc, tmp_path, monkeypatch, settings, message):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))

    with pytest.raises(SetupError, match=message), open_sandbox(SandboxSettings(**settings), calc):
        pass

    assert list(scratch.iterdir()) == []
