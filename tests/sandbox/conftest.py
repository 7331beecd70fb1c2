import socketserver
import threading
from contextlib import ExitStack

import pytest

from bot.config.settings import SandboxSettings
from bot.sandbox import open_sandbox
from bot.workspace import open_workspace
from tests.support.docker import require_image
from tests.support.programs import require


class Room:
    """A sandbox with a copy of the checkout in it."""

    def __init__(self, sandbox, dirs):
        self.sandbox, self.dirs = sandbox, dirs

    def run(self, command, timeout=60, **options):
        return self.sandbox.run(command, self.dirs, timeout=timeout, **options)

    def says(self, command, **options):
        finished = self.run(command, **options)
        assert finished.exit_code == 0, finished.output
        return finished.output.strip()


@pytest.fixture
def enter(calc):
    with ExitStack() as stack:

        def enter(kind, checkout=calc, **settings):
            if kind == "bubblewrap":
                require("bwrap")
            if kind == "docker" and "dockerfile" not in settings:
                settings.setdefault("image", require_image())
            workspace = stack.enter_context(open_workspace(checkout))
            sandbox = stack.enter_context(open_sandbox(SandboxSettings(kind=kind, **settings), checkout))
            tree = workspace.tracked_tree()
            return Room(sandbox, stack.enter_context(workspace.fresh(tree, workspace.environment(tree))))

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
