"""What the two real sandboxes keep from a command. Each attempt is also made under `none`, where it must succeed."""

import os
import subprocess
import sys
import tempfile

import pytest

from bot.sandbox import ports
from tests.support.clients import call_on
from tests.support.docker import require_image
from tests.support.folders import contents
from tests.support.processes import running, wait_until
from tests.support.programs import require
from tests.support.projects import CALC, git, make_repository, write_files


def outcomes(shell, attempts):
    """The attempts that print something. They share a command, since each costs a container."""
    script = "\n".join(f'[ -n "$({{ {attempt}\n}} 2>/dev/null)" ] && echo {name}' for name, attempt in attempts.items())
    return set(shell.says(f"{script}\ntrue").split())


def test_no_secret_of_the_host_can_be_read(enter, confined, tmp_path, monkeypatch):
    home = tmp_path / "home"
    checkout = make_repository(home / "work/project", CALC)
    git(checkout, "config", "http.extraheader", "made-up-secret")
    places = {
        "ssh": ".ssh/id_ed25519",
        "cargo": ".cargo/credentials.toml",
        "maven": ".m2/settings.xml",
        "keyring": ".local/share/keyrings/login",
        "runner": "work/_temp/git-credentials-1.config",
        "neighbour": "work/other/notes",
        "beside-a-tool": "tool/notes",
        "dotenv": "work/project/.env",
    }
    folders = ("bin", ".local/bin", ".cargo/bin", "tool/bin", "work/_temp/setup/bin")
    write_files(home, dict.fromkeys(places.values(), "made-up-secret"))
    write_files(home, {f"{folder}/program": "" for folder in (*folders, ".cargo/registry", ".m2/repository")})
    on_path = [home, home / "work", home / "work/_temp", *(home / folder for folder in folders)]
    monkeypatch.setenv("PATH", os.pathsep.join([os.environ["PATH"], *map(str, on_path)]))
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("RUNNER_TEMP", str(home / "work/_temp"))
    attempts = {name: f"cat {home / path}" for name, path in places.items()}
    attempts["git"] = f"grep made-up-secret {checkout}/.git/config"

    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"TOKEN": "made-up-secret"}) as holder:
        attempts["proc"] = f"grep -al made-up-secret /proc/{holder.pid}/environ"
        assert outcomes(enter("none", checkout), attempts) == set(attempts)
        assert outcomes(enter(confined, checkout), attempts) == set()


def test_nothing_of_the_host_can_be_written(enter, shell_in, confined, tmp_path, monkeypatch):
    host = tmp_path / "host"
    files = dict.fromkeys(("bin/tool", "data/rows", "runner/output"), b"original")
    write_files(host, files)
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{host}/bin")
    script = "; ".join(f"mkdir -p {(host / name).parent}; echo changed > {host / name}" for name in files)

    enter(confined, mounts=[str(host / "data")]).run(script)
    assert contents(host) == files
    shell_in("none").run(script)
    assert set(contents(host).values()) == {b"changed\n"}


def test_only_the_named_ports_can_be_reached(enter, shell_in, confined, serve, monkeypatch):
    with tempfile.TemporaryDirectory() as programs:
        monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{programs}")
        database, other = serve(), serve()
        addresses = (database, database, other, serve(f"{programs}/agent.sock"), serve(f"\0{programs}").decode())
        script = "; ".join(call_on(address, 300_000) for address in addresses)

        assert shell_in("none").says(script).splitlines() == ["served 300000"] * 5
        said = enter(confined, ports=[database[1]]).says(script)

    assert said.splitlines() == ["served 300000"] * 2 + ["unreachable"] * 3


@pytest.mark.parametrize("program", ports.RELAYS)
def test_any_one_language_can_relay_ports(enter, serve, monkeypatch, program):
    require(program)
    monkeypatch.setattr(ports, "RELAYS", {program: ports.RELAYS[program]})
    first, second = serve(), serve()

    said = enter("bubblewrap", ports=[first[1], second[1]]).says(f"{call_on(first, 10**6)}; {call_on(second, 1)}")

    assert said.splitlines() == ["served 1000000", "served 1"]


def test_named_mounts_can_be_read(enter, confined, calc, tmp_path):
    write_files(tmp_path, {"data/rows": "rows\n", "calc/.env.test": "MODE=test\n"})

    said = enter(confined, mounts=["../data", ".env.test"]).says(f"cat {tmp_path}/data/rows .env.test")

    assert said == "rows\nMODE=test"


def test_a_socket_in_a_mounted_folder_gets_through_only_by_name(enter, shell_in, confined, serve, monkeypatch):
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.chdir(folder)
        serve("relative")
        addresses = (serve(f"{folder}/named"), serve(f"{folder}/other"), f"{folder}/relative")
        script = "; ".join(map(call_on, addresses))

        assert shell_in("none").says(script).splitlines() == ["served 0"] * 3
        said = enter(confined, mounts=[folder, addresses[0]]).says(script)

    assert said.splitlines() == ["served 0", "unreachable", "unreachable"]


def test_a_planted_link_cannot_redirect_a_mount_point(enter, confined, calc, tmp_path):
    write_files(calc, {"config/.env": "MODE=test"})
    (outside := tmp_path / "outside").mkdir()
    shell = enter(confined, mounts=["config/.env"])
    (shell.dirs.tree / "config").rmdir()
    (shell.dirs.tree / "config").symlink_to(outside)

    assert shell.run("cat config/.env").exit_code == 1
    assert contents(outside) == {}


def test_a_command_has_no_privileges(shell_in, confined):
    said = shell_in(confined).says("grep -E 'CapEff|NoNewPrivs' /proc/self/status")

    assert said.split() == ["CapEff:", "0" * 16, "NoNewPrivs:", "1"]


CONTROLLER = """
import sys
from pathlib import Path
from bot.sandbox import open_sandbox
from bot.config.settings import SandboxSettings
from bot.core.sandbox_dirs import SandboxDirs
kind, image, folder, command = sys.argv[1:]
with open_sandbox(SandboxSettings(kind=kind, image=image or None), Path(folder, "calc")) as sandbox:
    sandbox.run(command, SandboxDirs(*[Path(folder, "copy")] * 3), timeout=60)
"""


def test_a_killed_controller_takes_its_commands_with_it(confined, calc, tmp_path):
    require("bwrap")
    image, sleep = require_image() if confined == "docker" else "", f"sleep 300.{os.getpid()}"
    (tmp_path / "copy").mkdir()
    command = [sys.executable, "-c", CONTROLLER, confined, image, tmp_path, f"setsid {sleep} & wait"]

    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(tmp_path)}) as controller:
        wait_until(lambda: running(sleep))
        controller.kill()

    wait_until(lambda: not running(sleep))


def test_setup_can_install_only_where_it_lasts(shell_in, confined):
    """pip turns to the home folder when it cannot write to the system."""
    shell = shell_in(confined)

    shell.says('[ ! -w /usr/lib ] && [ "$PIP_BREAK_SYSTEM_PACKAGES" ]', network=True)
    shell.says("to=${CARGO_HOME:-$HOME/.cargo}/registry; mkdir -p $to; echo kept >$to/a", network=True)

    assert shell.says('cat "${CARGO_HOME:-$HOME/.cargo}/registry/a"') == "kept"
