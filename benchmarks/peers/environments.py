"""A virtual environment for each bot, with nothing in it but what `pip install` brings."""

import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]


def install(folder, requirement):
    """pip does nothing where the requirement is met already."""
    if not folder.exists():
        venv.create(folder, symlinks=True)
    _pip("--python", folder / "bin/python", "install", requirement)


def install_miracle(folder):
    """Always the wheel of the checkout as it stands, even in an environment that is reused."""
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "source")  # A build would litter the checkout.
        for name in ("bot", "templates"):
            shutil.copytree(CHECKOUT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
        for name in ("pyproject.toml", "README.md"):
            shutil.copy(CHECKOUT / name, source)
        _pip("wheel", "--no-deps", "--wheel-dir", scratch, source)
        [wheel] = Path(scratch).glob("*.whl")
        if folder.exists():
            _pip("--python", folder / "bin/python", "uninstall", "--yes", "miracle-bot")
        install(folder, wheel)


def megabytes(folder):
    """The files' sizes, with the bytecode that pip compiles."""
    return sum(path.lstat().st_size for name in ("lib", "bin") for path in (folder / name).rglob("*")) / 1e6


def packages(folder):
    return len(list(folder.glob("lib/*/site-packages/*.dist-info")))


def _pip(*arguments):
    done = subprocess.run([sys.executable, "-m", "pip", *arguments], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"pip failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
