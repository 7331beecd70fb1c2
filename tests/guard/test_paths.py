import posixpath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.config.settings import GuardrailSettings
from bot.guard import is_protected
from bot.guard.rules import link_escapes

DEFAULTS = GuardrailSettings()
PROTECTED = [
    ".github/workflows/ci.yml",
    ".github/miracle.yml",
    "CODEOWNERS",
    "docs/CODEOWNERS",
    ".github",
    "a/.git/config",
]


@pytest.mark.parametrize(
    "path",
    ["src/workflows/a.py", ".github/FUNDING.yml", ".gitignore", "tests/data/CODEOWNERS", "codeowners.py", "docs"],
)
def test_lookalikes_are_not_protected(path):
    assert not is_protected(path, DEFAULTS)


@given(
    st.sampled_from(PROTECTED),
    st.sampled_from(["", "./", "x/../"]),
    st.sampled_from(["/", "//", "/./", "\\"]),
    st.data(),
)
def test_no_spelling_of_a_protected_path_gets_past(path, prefix, separator, data):
    letters = (data.draw(st.sampled_from([letter.lower(), letter.upper()])) for letter in path)

    assert is_protected(prefix + "".join(letters).replace("/", separator), DEFAULTS)


@pytest.mark.parametrize(
    ("pattern", "inside", "outside"),
    [
        ("migrations", "app/Migrations/0001.py", "app/migrations.py"),
        ("deploy/", "deploy/eu/main.tf", "deployment/main.tf"),
        ("*.pem", "certs/site.PEM", "pem.py"),
        ("/setup.py", "setup.py", "tests/setup.py"),
        ("./src/*.py", "src/a.py", "lib/src/a.py"),
        ("src/**/secret_*", "src/secret_a", "secret_a"),
        ("infra/**", "infra/a/b", "app/infra/a"),
        ("caf\u00e9", "cafe\u0301/menu", "cafe/menu"),
    ],
)
def test_configured_patterns_read_as_in_gitignore(pattern, inside, outside):
    settings = GuardrailSettings(protected_paths=[pattern, ""])

    assert is_protected(inside, settings)
    assert not is_protected(outside, settings)


@pytest.mark.parametrize("target", ["/etc/passwd", "../../x", "here/../../../x", "link/..", "../.git/config", "C:\\x"])
def test_links_that_may_leave_the_tree_are_known(target):
    assert link_escapes("docs/link", target)


@pytest.mark.parametrize("target", ["../README.md", "./index.md", "a/b", ".."])
def test_links_within_the_tree_are_fine(target):
    assert not link_escapes("docs/link", target)


@given(st.integers(0, 3), st.lists(st.sampled_from(["..", ".", "a", ""]), min_size=1, max_size=6))
def test_an_accepted_link_resolves_inside_the_tree(depth, steps):
    folder, target = "d/" * depth, "/".join(steps)
    resolved = posixpath.normpath(posixpath.join("/tree", folder, target))

    assert link_escapes(f"{folder}link", target) or f"{resolved}/".startswith("/tree/")
