import socketserver
import threading
from contextlib import ExitStack
from functools import cache

import pytest

from bot.config.settings import SandboxSettings
from bot.sandbox import open_sandbox
from bot.workspace import open_workspace
from tests.support.docker import require_image
from tests.support.programs import require
from tests.support.projects import CALC, git, make_repository


class Shell:
    """A sandbox with a copy of the checkout in it."""

    def __init__(self, sandbox, dirs):
        self.sandbox, self.dirs = sandbox, dirs

    def run(self, command, timeout=60, **options):
        return self.sandbox.run(command, self.dirs, timeout=timeout, **options)

    def says(self, command, **options):
        finished = self.run(command, **options)
        assert finished.exit_code == 0, finished.output
        return finished.output.strip()


def sandbox_settings(kind, **settings):
    if kind == "bubblewrap":
        require("bwrap")
    if kind == "docker" and "dockerfile" not in settings:
        settings.setdefault("image", require_image())
    return SandboxSettings(kind=kind, **settings)


@pytest.fixture(scope="session")
def shared_project(tmp_path_factory):
    """A checkout that no test may change, with its workspace, tree and environment."""
    checkout = make_repository(tmp_path_factory.mktemp("shared"), CALC)
    git(checkout, "tag", "v2")
    with open_workspace(checkout) as workspace:
        tree = workspace.tracked_tree()
        yield workspace, tree, workspace.environment(tree)


@pytest.fixture(scope="session")
def shared_sandbox(shared_project):
    """One sandbox for each kind and settings, since each start costs a probe."""
    with ExitStack() as stack:
        yield cache(lambda settings: stack.enter_context(open_sandbox(settings, shared_project[0].checkout)))


@pytest.fixture
def shell_in(shared_project, shared_sandbox):
    """A clean copy in a shared sandbox. For tests that change neither the checkout, PATH nor HOME."""
    workspace, tree, environment = shared_project
    with ExitStack() as stack:
        yield lambda kind, **settings: Shell(
            shared_sandbox(sandbox_settings(kind, **settings)), stack.enter_context(workspace.fresh(tree, environment))
        )


@pytest.fixture
def enter(calc):
    """Opens a new workspace and sandbox."""
    with ExitStack() as stack:

        def enter(kind, checkout=calc, **settings):
            workspace = stack.enter_context(open_workspace(checkout))
            sandbox = stack.enter_context(open_sandbox(sandbox_settings(kind, **settings), checkout))
            tree = workspace.tracked_tree()
            return Shell(sandbox, stack.enter_context(workspace.fresh(tree, workspace.environment(tree))))

        yield enter


@pytest.fixture(params=["bubblewrap", pytest.param("docker", marks=pytest.mark.slow)])
def confined(request):
    return request.param


@pytest.fixture(params=["bubblewrap", pytest.param("docker", marks=pytest.mark.slow), "none"])
def kind(request):
    return request.param


class _Echo(socketserver.BaseRequestHandler):
    def handle(self):
        received = b"".join(iter(lambda: self.request.recv(65536), b""))
        self.request.sendall(b"served %d" % len(received))


@pytest.fixture
def serve():
    """Starts a server, on a socket file or else on loopback, that says how much it was sent. Gives its address."""
    with ExitStack() as stack:

        def serve(file=None):
            if file:
                server = socketserver.ThreadingUnixStreamServer(str(file), _Echo)
            else:
                server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Echo)
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.server_close)
            stack.callback(server.shutdown)
            return server.server_address

        yield serve
