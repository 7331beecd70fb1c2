"""Which changes to a manifest or a lock alter what is installed."""

import json

import pytest

from bot.languages.manifests import changes_build

INNER = {"version": "2.0.0", "integrity": "sha512-b", "resolved": "https://one.invalid/b.tgz"}
FIRST_FORMAT = {"lockfileVersion": 1, "dependencies": {"a": {"version": "1.0.0", "dependencies": {"b": INNER}}}}


@pytest.mark.parametrize(
    ("edit", "matters"),
    [
        ({"resolved": "https://two.invalid/b.tgz", "license": "MIT"}, False),
        ({"version": "2.0.1"}, True),
        ({"integrity": "sha512-other"}, True),
        ({"integrity": None}, True),
    ],
)
def test_a_lock_that_npm_wrote_again_matters_only_if_it_installs_something_else(edit, matters):
    packages = {"": {}, "node_modules/a": {"version": "1.0.0"}, "node_modules/a/node_modules/b": INNER | edit}
    old, new = (json.dumps(lock).encode() for lock in (FIRST_FORMAT, {"lockfileVersion": 3, "packages": packages}))

    assert changes_build("package-lock.json", old, new) == matters


@pytest.mark.parametrize(
    ("path", "old", "new", "expected"),
    [
        ("pyproject.toml", '[project]\nversion = "1"', '[project]\nversion = "2"\n[tool.ruff]\nfix = true', False),
        ("pyproject.toml", "[project]", '[project]\ndependencies = ["attrs"]', True),
        ("pyproject.toml", "", '[tool.poetry.dependencies]\nattrs = "*"', True),
        ("pyproject.toml", "", "[", True),
        ("setup.cfg", "[flake8]\nx = 1", "[flake8]\nx = 2", False),
        ("setup.cfg", "", "[options]\ninstall_requires = attrs", True),
        ("package.json", '{"scripts": {"test": "a"}}', '{"scripts": {"test": "b"}}', False),
        ("package.json", "{}", '{"devDependencies": {"a": "1"}}', True),
        ("requirements.txt", "a\nb\n", "\ufeff# Why.\r\nb  # Too.\r\n\r\na\r\n", False),
        ("requirements.txt", "a==1\n", "a==2\n", True),
        ("setup.py", 'setup(version="1")', '# Why.\nsetup(version="2")', False),
        ("setup.py", *(f'VERSION = "{n}"\nsetup(version=VERSION)' for n in "12"), False),
        ("setup.py", "setup()", 'setup(install_requires=["attrs"])', True),
        ("package-lock.json", '{"packages": {"": {"version": "1"}}}', '{"packages": {"": {"version": "2"}}}', False),
        ("package-lock.json", '{"packages": {"a": {"version": "1"}}}', '{"packages": {"a": {"version": "2"}}}', True),
        ("uv.lock", *(f'[[package]]\nversion = "{n}"\nsource = {{editable = "."}}' for n in "12"), False),
        ("uv.lock", *(f'[[package]]\nversion = "{n}"\nsource = {{registry = "r"}}' for n in "12"), True),
        ("src/fast.c", "a", "b", True),
    ],
)
def test_a_manifest_changes_the_build_only_through_what_is_installed(path, old, new, expected):
    assert changes_build(path, old.encode(), new.encode()) == expected
