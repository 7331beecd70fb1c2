"""The host's toolchain in the sandbox, and the probe."""

import base64
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from bot.config.settings import SandboxSettings
from bot.core.errors import MiracleError, SetupError
from bot.sandbox import bubblewrap, open_sandbox
from tests.support.programs import require
from tests.support.projects import CALC, commit, make_repository, write_files

PYTHON = f"python{sys.version_info.major}.{sys.version_info.minor}"


def program(path, script):
    write_files(path.parent, {path.name: f"#!/bin/sh\n{script}\n"})
    path.chmod(0o755)


def make_environment(folder):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    write_files(folder / "lib" / PYTHON / "site-packages", {"installed.py": ""})


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty home folder, and a PATH with only the system and the tools that the sandbox itself needs."""
    require("bwrap")
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    tools = dict.fromkeys(str(Path(shutil.which(name)).parent) for name in ("bwrap", "git", "sh"))
    monkeypatch.setenv("PATH", os.pathsep.join(tools))
    for name in ("VIRTUAL_ENV", "CARGO_HOME", "GOPATH", "GOMODCACHE", "PYTHONUSERBASE", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    return home


@pytest.fixture
def add_to_path(monkeypatch):
    return lambda folder: monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")


@pytest.mark.parametrize(
    ("on_path", "tool", "needed"),
    [
        (".pyenv/shims", ".pyenv/shims/tool", ".pyenv/versions/3.12/lib/os.py"),
        (".asdf/shims", ".asdf/shims/tool", ".asdf/installs/ruby/lib/set.rb"),
        (".nvm/versions/node/v20/bin", ".nvm/versions/node/v20/bin/tool", ".nvm/versions/node/v20/lib/node_modules/a"),
        ("toolcache/Python/x64/bin", "toolcache/Python/x64/bin/tool", "toolcache/Python/x64/lib/python3.12/os.py"),
        ("sdk/go/bin", "sdk/go/bin/tool", "sdk/go/pkg/tool/compile"),
        ("setup-pnpm/node_modules/.bin", "setup-pnpm/node_modules/.bin/tool", "setup-pnpm/node_modules/.pnpm/pnpm.cjs"),
        (".cargo/bin", ".cargo/bin/tool", ".rustup/toolchains/stable/lib/std"),
        (".local/bin", ".local/share/uv/tools/tool/bin/tool", ".local/share/uv/tools/tool/pyvenv.cfg"),
    ],
)
def test_the_installation_behind_a_program_is_shown(enter, home, add_to_path, monkeypatch, on_path, tool, needed):
    monkeypatch.delenv("RUSTUP_HOME", raising=False)
    write_files(home, {needed: "found", "private": "made-up-secret"})
    program(home / tool, f"cat {home / needed} {home}/private 2>/dev/null")
    if not (home / on_path).exists():
        (home / on_path).mkdir()
        (home / on_path / "tool").symlink_to(home / tool)
    add_to_path(home / on_path)

    assert enter("bubblewrap").run("tool").output == "found"


@pytest.mark.parametrize(
    "place", ["outside, activated", "in the checkout", "linked from the checkout", "in a subproject"]
)
def test_a_virtual_environment_works_wherever_it_is(enter, home, calc, add_to_path, place):
    inside = {"in the checkout": calc / ".venv", "in a subproject": calc / "tests/.venv"}
    make_environment(folder := inside.get(place, home / "environments/shop"))
    if place == "outside, activated":
        add_to_path(folder / "bin")
    if place == "linked from the checkout":
        (calc / ".venv").symlink_to(folder)

    assert enter("bubblewrap").says("python -c 'import installed; print(1)'", directory="tests") == "1"


def test_user_packages_are_found_beside_those_that_setup_adds(enter, home, add_to_path):
    add_to_path(Path(sys.base_prefix, "bin"))
    write_files(home, {f".local/lib/{PYTHON}/site-packages/hosts.py": ""})
    shell = enter("bubblewrap")
    write_files(shell.dirs.home, {f".local/lib/{PYTHON}/site-packages/setups.py": ""})

    assert shell.says(f"{PYTHON} -c 'import hosts, setups; print(1)'") == "1"


def test_miracles_own_environment_is_there_only_if_the_user_put_it_on_path(enter, home, add_to_path, monkeypatch):
    make_environment(own := home / "miracle")
    monkeypatch.setattr(sys, "prefix", str(own))
    look = f"ls {own}/pyvenv.cfg"

    assert enter("bubblewrap").run(look).exit_code != 0
    add_to_path(own / "bin")
    assert enter("bubblewrap").run(look).exit_code == 0
    (own / "pipx_metadata.json").touch()
    assert enter("bubblewrap").run(look).exit_code != 0


def test_links_in_the_repository_cannot_ask_for_the_hosts_files(enter, home, calc, add_to_path):
    write_files(home, {"vault/bin/python": "made-up-secret", "vault/lib/key": "made-up-secret"})
    (home / "vault/bin/python").chmod(0o755)
    write_files(calc, {".venv/pyvenv.cfg": f"home = {home}/vault/bin\n", ".venv/bin/activate": ""})
    for name, target in {".venv/bin/python": "vault/bin/python", "venv": "vault", "bin": "vault/bin"}.items():
        (calc / name).symlink_to(home / target)
    commit(calc, {})
    add_to_path(calc / "bin")

    assert "made-up-secret" not in enter("bubblewrap").run(f"cat {home}/vault/*/*").output
    assert "made-up-secret" in enter("none").run(f"cat {home}/vault/*/*").output


def test_pyenv_does_not_fail_an_install_over_its_read_only_shims(enter, home, add_to_path):
    program(home / ".pyenv/libexec/pyenv-rehash", f"touch {home}/.pyenv/shims/new")
    program(home / ".pyenv/shims/pip", f"echo installed && {home}/.pyenv/libexec/pyenv-rehash")
    add_to_path(home / ".pyenv/shims")

    assert enter("bubblewrap").says("pip install six") == "installed"


def test_logins_inside_an_installation_are_covered(enter, home, add_to_path):
    make_environment(home / "shop")
    make_environment(home / "shop/envs/inner")
    logins = ("pip.conf", "bin/postactivate", "src/library/.git/config", "envs/inner/conda-meta/state")
    write_files(home / "shop", dict.fromkeys(logins, "made-up-secret") | {"src/library/code": "shown"})
    write_files(home / "scripts", dict.fromkeys((".git/modules/library/config", ".env.local"), "made-up-secret"))
    for folder in ("shop/bin", "shop/envs/inner/bin", "scripts"):
        add_to_path(home / folder)
    look = f"grep -rhxE 'made-up-secret|shown' {home}"

    assert enter("none").says(look).count("made-up-secret") == 6
    assert enter("bubblewrap").says(look) == "shown"


def test_poetrys_environment_for_this_project_is_used(enter, home, tmp_path):
    checkout = make_repository(tmp_path / "shop", CALC)
    mark = base64.urlsafe_b64encode(hashlib.sha256(bytes(checkout)).digest()).decode()[:8]
    folder = home / ".cache/pypoetry/virtualenvs"
    make_environment(folder / f"shop-{mark}-py3")
    make_environment(folder / "other-12345678-py3")

    assert (
        enter("bubblewrap", checkout).says("python -c 'import installed, sys; print(sys.prefix)'")
        == f"{folder}/shop-{mark}-py3"
    )


@pytest.mark.parametrize("mode", [0o755, 0o4755], ids=["plain bwrap", "setuid bwrap"])
def test_etc_has_what_programs_need_and_no_more(enter, home, add_to_path, mode):
    program(home / "bin/bwrap", f'exec {shutil.which("bwrap")} "$@"')
    (home / "bin/bwrap").chmod(mode)
    add_to_path(home / "bin")
    shell = enter("bubblewrap")

    assert not {"shadow", "ssh", "environment", "gitconfig", "pip.conf", "apt"} & set(shell.says("ls /etc").split())
    assert shell.says("getent hosts localhost $(uname -n) | wc -l; id -un").split()[0] == "2"
    assert shell.run("ls /etc/ssl/private").exit_code != 0
    assert "Read-only file system" in shell.run("echo >> /etc/passwd").output
    assert "/etc/" not in shell.run("ls -l /proc/[0-9]*/fd").output


def test_setup_is_told_the_users_indexes_without_their_logins(enter, home):
    pip = "[global]\r\nindex-url = https://me:made-up-secret@index.invalid/simple\r\nclient-cert = /made-up-secret\r\n"
    pip += "proxy = me:made-up-secret@proxy.invalid:3128\r\n"
    npm = "registry=https://npm.invalid/\n//npm.invalid/:_authToken=made-up-secret\n"
    write_files(home, {".config/pip/pip.conf": pip, ".npmrc": npm})

    said = enter("bubblewrap").says('cat /etc/xdg/pip/pip.conf "$npm_config_globalconfig"', network=True)

    assert {"index-url = https://index.invalid/simple", "registry=https://npm.invalid/"} <= set(said.splitlines())
    assert "proxy = proxy.invalid:3128" in said
    assert "made-up-secret" not in said


def test_the_hosts_downloads_serve_until_setup_has_its_own(enter, home):
    write_files(home, {"go/pkg/mod/module": "host"})
    shell = enter("bubblewrap")
    look = 'cat "${GOMODCACHE:-$HOME/go/pkg/mod}/module"'

    assert shell.says(look) == "host"
    assert shell.says(f"mkdir -p ~/go/pkg/mod; echo own > ~/go/pkg/mod/module; {look}", network=True) == "own"
    assert shell.says(look) == "own"


def test_installing_a_package_changes_the_fingerprint(enter, home, add_to_path):
    make_environment(home / "shop")
    add_to_path(home / "shop/bin")
    before = enter("bubblewrap").sandbox.fingerprint

    (home / "shop/lib" / PYTHON / "site-packages/new-1.0.dist-info").mkdir()

    assert enter("bubblewrap").sandbox.fingerprint != before


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tool", "command"),
    [
        ("node", "node -e 'new WebAssembly.Memory({initial: 1}); console.log(require(\"os\").userInfo() && 42)'"),
        (
            "java",
            "echo 'class A { public static void main(String[] a) { System.out.print(42); } }' >A.java; java A.java",
        ),
        ("cargo", "cargo init -q --name a --vcs none && sed -i s/Hello.*!/42/ src/main.rs && cargo run -q"),
        # Linking would compile the whole runtime first. The tests of the Go runner cover that.
        ("go", "echo 'package a' >a.go && go tool compile a.go && go list fmt >/dev/null && echo 42"),
    ],
    ids=["node", "java", "cargo", "go"],
)
def test_the_real_toolchains_of_this_machine_work(shell_in, tool, command):
    require(tool)

    assert shell_in("bubblewrap").says(command, timeout=300) == "42"


@pytest.mark.parametrize(
    ("said", "container", "remedy"),
    [
        ("bwrap: setting up uid map: Permission denied", False, "apparmor_restrict_unprivileged_userns=0"),
        ("bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted", False, "bwrap-userns-restrict"),
        ("bwrap: No permissions to create new namespace", False, "max_user_namespaces"),
        ("bwrap: No permissions to create new namespace", True, "seccomp=unconfined"),
    ],
)
def test_a_machine_that_forbids_namespaces_gets_the_remedy(
    calc, home, add_to_path, monkeypatch, said, container, remedy
):
    program(home / "bin/bwrap", f"echo '{said}' >&2; exit 1")
    add_to_path(home / "bin")
    monkeypatch.setattr(bubblewrap, "in_container", lambda: container)

    with pytest.raises(SetupError, match=f"{said}.*{remedy}"), open_sandbox(SandboxSettings(), calc):
        pass


def test_a_missing_bwrap_gets_the_remedy_and_the_repositorys_own_is_not_run(calc, monkeypatch):
    program(calc / "bwrap", "exit 0")
    monkeypatch.setenv("PATH", str(calc))

    with pytest.raises(SetupError, match="apt-get install bubblewrap"), open_sandbox(SandboxSettings(), calc):
        pass


def test_a_sandbox_that_stops_working_is_no_failing_command(shell_in):
    shell = shell_in("bubblewrap")
    assert shell.run("echo 'bwrap: forged'; exit 1").exit_code == 1
    shell.dirs.home.rmdir()

    with pytest.raises(MiracleError, match="could not start"):
        shell.run("true")


def test_temporary_files_count_against_the_memory_limit(enter):
    assert "No space left" in enter("bubblewrap", memory_mb=20).run("head -c 30000000 /dev/zero > /tmp/large").output


FILL = """
import sys
from pathlib import Path
from bot.core.errors import MiracleError
from bot.sandbox import open_sandbox
from bot.config.settings import SandboxSettings
from bot.workspace import open_workspace
checkout = Path(sys.argv[1])
try:
    with open_workspace(checkout) as workspace, open_sandbox(SandboxSettings(kind="none"), checkout) as sandbox:
        tree = workspace.tracked_tree()
        with workspace.fresh(tree, workspace.environment(tree)) as dirs:
            sandbox.run("head -c 3000000 /dev/zero > large", dirs, timeout=60)
except MiracleError as error:
    print(error, list(Path(sys.argv[2]).iterdir()))
"""


@pytest.mark.parametrize("installed", [0, 3_000_000], ids=["by a command", "by the copy"])
def test_a_full_disk_is_named_and_cleared(calc, tmp_path, installed):
    require("bwrap")
    write_files(calc, {"node_modules/large": bytes(installed)})
    (disk := tmp_path / "disk").mkdir()
    small_disk = ["bwrap", "--dev-bind", "/", "/", "--size", "2000000", "--tmpfs", disk, "--setenv", "TMPDIR", disk]

    said = subprocess.run([*small_disk, sys.executable, "-c", FILL, calc, disk], capture_output=True, text=True)

    assert "is full" in said.stdout, said.stderr
    assert said.stdout.endswith("[]\n")
