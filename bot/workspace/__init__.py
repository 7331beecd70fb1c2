"""Copies of the user's checkout, snapshots of them, and the patches between snapshots."""

from bot.workspace.applying import apply_to_checkout
from bot.workspace.checkout import find_checkout, read_committed
from bot.workspace.environment import Environment
from bot.workspace.files import PathError, read_inside, write_inside
from bot.workspace.patch import Patch, Tree
from bot.workspace.working_copy import WorkingCopy
from bot.workspace.workspace import Workspace, open_workspace

__all__ = [
    "Environment",
    "Patch",
    "PathError",
    "Tree",
    "WorkingCopy",
    "Workspace",
    "apply_to_checkout",
    "find_checkout",
    "open_workspace",
    "read_committed",
    "read_inside",
    "write_inside",
]
