"""Small real repositories."""

import os
import subprocess

ISSUE = "add() subtracts\n\n`calc.add(2, 3)` returns -1. It should return 5."
BUGGY = "def add(a, b):\n    return a - b\n\n\ndef double(a):\n    return a * 2\n"
FIXED = BUGGY.replace("a - b", "a + b")
OLD_TESTS = "from calc import double\n\n\ndef test_double():\n    assert double(4) == 8\n"
NEW_TEST = "from calc import add\n\n\ndef test_add():\n    assert add(2, 3) == 5\n"
CALC = {
    "calc.py": BUGGY,
    "tests/test_calc.py": OLD_TESTS,
    "pyproject.toml": '[tool.pytest.ini_options]\npythonpath = ["."]\n',
}


def git(repository, *arguments):
    """Run git without the machine's configuration, and return what it prints."""
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    done = subprocess.run(["git", *identity, *map(str, arguments)], cwd=repository, env=env, capture_output=True)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout.decode(errors="surrogateescape").strip()


def write_files(folder, files):
    """Text or bytes by path. None deletes."""
    for name, content in files.items():
        path = folder / name
        if content is None:
            path.unlink()
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def commit(repository, files, message="Change"):
    write_files(repository, files)
    git(repository, "add", "--all")
    git(repository, "commit", "--allow-empty", "--message", message)
    return git(repository, "rev-parse", "HEAD")


def make_repository(path, files, branch="main"):
    path.mkdir(parents=True, exist_ok=True)
    git(path, "init", f"--initial-branch={branch}")
    commit(path, files, "Start")
    return path
