import json
import subprocess
import venv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.chores.dependencies import pins_in, repinned
from bot.languages.manifests import upgrader_for
from tests.support.projects import write_files
from tests.support.registry import wheel

PIP, NPM = upgrader_for("requirements.txt"), upgrader_for("package.json")


def upgraded(path, content, *others):
    return repinned(content, dict.fromkeys(pins_in(path, content, {path, *others}), "9.9.9"))


def test_only_the_versions_in_a_requirements_file_change():
    lines = [b"\xef\xbb\xbfFlask_Login[a,b] == %b  # caf\xe9", b"", b"# old==1.0", b"free>=1.0", b"any==1.*"]
    lines += [b"old==1.0; python_version < '3.9'", b"torch==2.0+cpu", b"six==%b"]
    content = b"\r\n".join(lines)

    assert upgraded("requirements.txt", content % (b"0.5", b"1.0rc1")) == content % (b"9.9.9", b"9.9.9")
    assert [pin.name for pin in pins_in("requirements.txt", content % (b"1", b"1"), ())] == ["flask-login", "six"]


@pytest.mark.parametrize(
    ("path", "line"),
    [("requirements.txt", "{}\r\n"), ("requirements.txt", "{}  # Why.\n"), ("pyproject.toml", '"{}",\n')],
)
def test_a_marker_stays_and_holds_back_only_what_it_is_meant_to(path, line):
    pins = ["a==%b ; python_version >= '3.9' and python_version < '4.0'", "b==%b;os_name!='nt'"]
    pins += ["c==1.0; python_version<'3.9'", "d==1.0; os_name == 'nt'", "d==2.0; os_name != 'nt'"]
    text = "".join(map(line.format, pins))
    content = (f"[project]\ndependencies = [{text}]" if path == "pyproject.toml" else text).encode()

    assert upgraded(path, content % (b"1.0", b"2")) == content % (b"9.9.9", b"9.9.9")


def test_in_pyproject_only_dependencies_are_pins():
    content = b"[project]\ndependencies = ['six==%b']\n[tool.other]\nrule = 'depth==1.0'\n"

    assert upgraded("pyproject.toml", content % b"1.0") == content % b"9.9.9"


def test_an_npm_range_is_a_pin_only_under_a_lock_and_a_peer_range_never():
    def manifest(exact, ranged):
        tables = {"dependencies": {"@a/b": exact}, "devDependencies": {"c": f"^{ranged}", "d": "file:../d"}}
        return json.dumps({"version": "1.0.0", "peerDependencies": {"@a/b": "1.0.0"}, **tables}).encode()

    assert upgraded("web/package.json", manifest("1.0.0", "1.0.0")) == manifest("9.9.9", "1.0.0")
    assert upgraded("web/package.json", manifest("1.0.0", "1.0.0"), "package-lock.json") == manifest("9.9.9", "9.9.9")


@pytest.mark.parametrize(
    ("path", "content", "lock"),
    [
        ("requirements.txt", b"six==1.0\nattrs==1.0 --hash=sha256:00\n", ""),
        ("pyproject.toml", b"[project]\ndependencies = ['six==1.0']\n", "uv.lock"),
        ("package.json", b'{"dependencies": {"a": "1.0.0"}}', "yarn.lock"),
    ],
)
def test_a_file_that_another_tool_locks_is_left_alone(path, content, lock):
    assert upgraded(path, content, lock) == content


def test_samples_and_vendored_code_hold_no_manifest():
    paths = ["requirements/dev.txt", "docs/requirements.txt", "tests/fixtures/package.json", "vendor/a/pyproject.toml"]

    assert list(filter(upgrader_for, paths)) == paths[:2]


@pytest.mark.parametrize(
    ("upgrader", "old", "new"),
    [
        (PIP, "1.9", "1.10"),
        (PIP, "2.0rc1", "2.0"),
        (PIP, "2.0", "2.0.post1"),
        (PIP, "0", "0.1"),
        (NPM, "1.9.0", "1.10.0"),
        (NPM, "1.0.0-beta.2", "1.0.0"),
    ],
)
def test_versions_only_rise(upgrader, old, new):
    assert upgrader.is_upgrade(old, new)
    assert not upgrader.is_upgrade(new, old)


@pytest.mark.parametrize(
    ("upgrader", "version"),
    [(PIP, "2"), (PIP, "2.0.0"), (PIP, "3.0b1"), (PIP, "3.0.dev2"), (PIP, "3.x"), (NPM, "2.0.0"), (NPM, "3.0.0-rc.1")],
)
def test_the_same_release_or_a_prerelease_is_no_upgrade(upgrader, version):
    assert not upgrader.is_upgrade("2.0.0", version)


@given(st.lists(st.sampled_from([b"a", b"==", b"1", b".", b"\r\n", b" #", b"\xff", b"rc1", b"[x]"])).map(b"".join))
def test_any_requirements_file_survives_being_pinned_as_it_is(content):
    pins = list(pins_in("requirements.txt", content, ()))

    assert repinned(content, {pin: pin.version for pin in pins}) == content
    assert not any(PIP.is_upgrade(pin.version, pin.version) for pin in pins)


def test_pip_asks_the_index_that_setup_names_even_from_an_environment_without_pip(tmp_path):
    write_files(tmp_path, wheel("greet", "1.0", "") | wheel("greet", "2.0", ""))
    venv.create(tmp_path / ".venv", symlinks=True)
    [pin] = pins_in("requirements.txt", b"greet==1.0\n", ())
    lookup = PIP.lookup_command(pin, 'pip install --no-index -f "$PWD/wheels" --upgrade -r requirements.txt', "")
    assert lookup.count("--no-index") == 2

    done = subprocess.run(f". .venv/bin/activate; {lookup}", shell=True, cwd=tmp_path, capture_output=True, text=True)

    assert PIP.newest_version(done.stdout) == "2.0"
