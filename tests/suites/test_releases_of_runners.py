"""Each runner's oldest and newest supported release gives the same proof. `.ci/run` installs them."""

import pytest

from tests.support import ecosystems
from tests.support.ecosystems import ECOSYSTEMS
from tests.support.programs import TOOLS, path_with
from tests.support.proofs import open_project

pytestmark = pytest.mark.slow
# The other tests use the newest jest and Go.
RELEASES = [
    *(("oldest", name) for name in ("pytest", "jest", "vitest", "mocha", "node", "go")),
    *(("newest", name) for name in ("pytest", "vitest", "mocha", "node")),
    ("latest", "node"),  # Node 26. "newest" has Node 24.
]


def grouped(text):
    """The same tests, inside `describe()`. Runners change how they join the titles."""
    head, _, tests = text.partition("\nit(")
    head = head.replace(" it }", " describe, it }")
    return f'{head}\ndescribe("calc", () => {{\nit({tests}}});\n'


@pytest.mark.parametrize(("age", "name"), RELEASES)
def test_a_fix_and_a_break_are_both_found_and_repeated(age, name, tmp_path, monkeypatch):
    if not (TOOLS / age / "bin").exists():
        pytest.skip(f"needs the {age} runners, which `.ci/run` installs")
    monkeypatch.setenv("PATH", path_with(TOOLS / age / "bin"))
    monkeypatch.setattr(ecosystems, "NODE_MODULES", TOOLS / f"node-{age}/node_modules")
    monkeypatch.setattr("bot.proof.reruns.REPEATS", 1)
    ecosystem = ECOSYSTEMS[name]
    tests = {ecosystem.test_file: ecosystem.files[ecosystem.test_file]}, ecosystem.new_test
    old, new = (
        {path: grouped(text) if path.endswith(".js") else text for path, text in each.items()} for each in tests
    )

    with open_project(ecosystem.create(tmp_path, old)) as project:
        judgement = project.prove(ecosystem.fix, new, {ecosystem.source: ("a * 2", "a * 3")})
        if (age, name) == ("newest", "vitest"):
            assert project.prove(ecosystem.fix, new).verdict == "proven"

    proof = judgement.proof
    assert (judgement.verdict, len(proof.fixed), len(proof.broken), proof.flaky) == ("failed", 1, 1, ())
    assert "double" in proof.broken[0].lower() and "add" in proof.fixed[0].lower()
    # A selection that lost its test would be followed by wider ones.
    assert len([run for run in proof.runs if " again" in run.name]) == 3
