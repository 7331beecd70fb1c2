"""`sandbox.mounts`: files and folders of the host that the user lets commands read."""

import os
from collections.abc import Iterable
from pathlib import Path

from bot.errors import SetupError
from bot.site import Site


def named_mounts(entries: Iterable[str], checkout: Path) -> list[Path]:
    """A relative path starts at the checkout."""
    mounts = []
    for entry in entries:
        path = Path(os.path.normpath(checkout / os.path.expanduser(entry)))  # noqa: PTH111 - It never raises.
        if not os.access(path, os.R_OK):
            raise SetupError(
                f"`sandbox.mounts` names {entry}, but there is no {path} to read. Create it, or remove it."
            )
        real = path.resolve()
        if checkout.is_relative_to(real) or real.is_relative_to(checkout / ".git") or real.is_relative_to("/proc"):
            raise SetupError(
                f"`sandbox.mounts` names {entry}, which would show the tests saved credentials. Name a narrower path."
            )
        if path.is_relative_to(checkout) and real != path:
            raise SetupError(f"`sandbox.mounts` names {entry}, which is a link in the repository. Name its target.")
        mounts.append(path)
    return mounts


def usable_mounts(mounts: Iterable[Path], checkout: Path, site: Site) -> list[Path]:
    """A mount point is made by following links, and an earlier command may have put one in its way."""

    def is_straight(path: Path) -> bool:
        in_copy = site.tree / path.relative_to(checkout)
        return os.path.realpath(in_copy) == str(site.tree.resolve() / path.relative_to(checkout))

    return [path for path in mounts if not path.is_relative_to(checkout) or is_straight(path)]
