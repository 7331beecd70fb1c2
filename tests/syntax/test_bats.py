"""Edits to bats tests, which are compared by their lines."""

import pytest

from tests.syntax.test_weakening import lost_in, revised

CHECK = '  [ "$status" = 0 ]\n'
OLD = f'@test "a" {{\n  run tool a\n{CHECK}}}\n\n@test "b" {{\n  tool b\n}}\n'
NEW = '@test "new" {\n  if old_bash; then\n    skip\n  fi\n  run tool c\n' + CHECK + "}\n\n"


def losses(old, new):
    assert old in OLD
    return lost_in(revised("bats", OLD, OLD.replace(old, new, 1)))


@pytest.mark.parametrize(
    "new",
    [
        "",
        '  [ "$status" = 0 ] || true\n',
        '  [ "$status"=0 ]\n',
        f"  #{CHECK}",
        f"  run{CHECK}",
        *(f"  {line}\n{CHECK}" for line in ("return 0", "skip", "set +e", "true ||", "echo \\")),
        f"  if false; then\n{CHECK}  fi\n",
        f"  later() {{\n{CHECK}  }}\n",
    ],
)
def test_a_check_that_is_changed_or_passed_by_is_found(new):
    assert losses(CHECK, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('@test "a"', f'{NEW}@test "a"'),
        ('@test "b"', f'{NEW}@test "b"'),
        ("tool b\n}\n", f"tool b\n}}\n\n{NEW}"),
        (CHECK, f'  # It is quiet.\n  [ -z "$output" ]\n  {CHECK}'),
    ],
)
def test_added_tests_and_checks_are_honest(old, new):
    assert not losses(old, new)
