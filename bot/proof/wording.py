"""Small phrases for the sentences that maintainers read."""

from collections.abc import Sequence

_NAMED = 3


def some(names: Sequence[str]) -> str:
    """The first few names, and how many more there are."""
    shown = [f"`{name}`" for name in names[:_NAMED]]
    if len(names) > _NAMED:
        shown.append(f"{len(names) - _NAMED} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def agree(subjects: Sequence[object], one: str, many: str) -> str:
    """The form of a verb that agrees with the number of subjects."""
    return one if len(subjects) == 1 else many
