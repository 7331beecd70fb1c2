from contextlib import ExitStack

import pytest

from bot.workspace import open_workspace


@pytest.fixture
def opened():
    """Opens workspaces, and closes them when the test ends."""
    with ExitStack() as stack:
        yield lambda checkout: stack.enter_context(open_workspace(checkout))


@pytest.fixture
def working_copy_of(opened):
    def working_copy_of(checkout):
        workspace = opened(checkout)
        tree = workspace.tracked_tree()
        return workspace, tree, workspace.working_copy(tree, workspace.environment(tree))

    return working_copy_of
