"""Images, and an engine that fails."""

import json
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from bot.config.settings import SandboxSettings
from bot.core.errors import MiracleError, SetupError
from bot.sandbox import container, open_sandbox
from bot.sandbox.container import LABEL
from tests.support.docker import docker_image, engine  # noqa: F401
from tests.support.processes import wait_until
from tests.support.projects import commit

pytestmark = pytest.mark.slow


@pytest.fixture
def containers(engine, calc):  # noqa: F811
    """This test's containers. Any that it leaves are removed."""

    def containers():
        return engine.api.containers(all=True, filters={"label": f"{LABEL}={calc}"})

    yield containers
    for left in containers():
        engine.api.remove_container(left, force=True)


def test_no_container_is_left_however_a_command_ends(enter, containers):
    shell = enter("docker")

    shell.run("exit 1")
    shell.run("sleep 60", timeout=0.1)

    assert containers() == []


def test_the_hosts_virtual_environment_is_passed_over(enter, calc):
    commit(calc, {".venv/pyvenv.cfg": "", ".venv/bin/git": "#!/absent/python"})
    (calc / ".venv/bin/git").chmod(0o755)
    (calc / ".venv/bin/python").symlink_to("/absent/python")

    assert enter("docker").says("command -v git") == "/usr/bin/git"


def test_an_image_is_built_from_the_dockerfile(enter, calc, engine, docker_image):  # noqa: F811
    recipe = f'FROM {docker_image}\nRUN echo {calc} > /built\nENV FROM_IMAGE=yes\nENTRYPOINT ["false"]\nUSER 4321\n'
    commit(calc, {"ci/Dockerfile": recipe})
    shell = enter("docker", dockerfile="ci/Dockerfile")

    assert shell.says("cat /built; echo $FROM_IMAGE; touch made").split() == [str(calc), "yes"]
    engine.api.remove_image(shell.sandbox._image)


def test_a_build_cannot_copy_the_checkouts_credentials(enter, calc, docker_image):  # noqa: F811
    commit(calc, {"Dockerfile": f"FROM {docker_image}\nCOPY .git/config /\n"})

    with pytest.raises(SetupError, match=r"(?s)does not build.*no files to COPY"):
        enter("docker", dockerfile="Dockerfile")
    with pytest.raises(SetupError, match="no file in the repository"):
        enter("docker", dockerfile=".git/config")


class Line:
    """Passes connections on to the real engine, until it is cut."""

    def __init__(self, engine_socket):
        self.server = socket.create_server(("127.0.0.1", 0))
        self.sockets = [self.server]
        threading.Thread(target=self._serve, args=(engine_socket,), daemon=True).start()

    def _serve(self, engine_socket):
        with suppress(OSError):
            while True:
                near, far = self.server.accept()[0], socket.socket(socket.AF_UNIX)
                far.connect(engine_socket)
                self.sockets += [near, far]
                for pair in ((near, far), (far, near)):
                    threading.Thread(target=self._pump, args=pair, daemon=True).start()

    @staticmethod
    def _pump(source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    def cut(self):
        for each in self.sockets:
            with each, suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)


def test_an_engine_that_dies_is_no_failing_command(enter, containers, monkeypatch):
    line = Line(os.environ.get("DOCKER_HOST", "unix:///var/run/docker.sock").removeprefix("unix://"))
    monkeypatch.setenv("DOCKER_HOST", f"tcp://127.0.0.1:{line.server.getsockname()[1]}")
    shell = enter("docker")

    with ThreadPoolExecutor() as pool:
        run = pool.submit(shell.run, "touch begun; sleep 60")
        wait_until((shell.dirs.tree / "begun").exists)
        line.cut()

    with pytest.raises(MiracleError, match="docker info"):
        run.result()


def test_no_engine_gets_the_remedy(calc, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{calc}/absent")

    with (
        pytest.raises(SetupError, match=r"does not answer.*DOCKER_HOST"),
        open_sandbox(SandboxSettings(image="a"), calc),
    ):
        pass


@pytest.fixture
def pulling_engine(monkeypatch):
    """Answers as an engine with no image does, and reports `events` when asked to pull. None stalls."""
    done = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        events, pulls = [], []

        def do_GET(self):
            found = self.pulls or self.path == "/version"
            body = {"ApiVersion": "1.41", "Id": "sha256:1"} if found else {"message": "No such image"}
            self.reply(200 if found else 404, [body])

        def do_POST(self):
            self.pulls.append(self.path)
            self.reply(200, self.events)

        def reply(self, status, events):
            self.send_response(status)
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            for event in events:
                chunk = json.dumps(event or done.wait()).encode()
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            self.wfile.write(b"0\r\n\r\n")

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("DOCKER_HOST", f"tcp://127.0.0.1:{server.server_port}")
        yield Handler
        done.set()
        server.shutdown()


def test_a_missing_image_is_pulled_by_one_tag(pulling_engine):
    pulling_engine.events.append({"status": "Downloaded"})

    assert container.present_image(container.connect(5), "python") == "sha256:1"
    assert ["tag=latest" in path and "fromImage=python" in path for path in pulling_engine.pulls] == [True]


@pytest.mark.parametrize(
    ("event", "message"),
    [
        ({"error": "manifest unknown"}, "manifest unknown\nCheck `sandbox.image`"),
        ({"error": "write /layer: no space left on device"}, "docker system prune"),
        (None, "more than 0.5 s"),
    ],
)
def test_a_pull_that_fails_or_stalls_gets_the_remedy(pulling_engine, calc, monkeypatch, event, message):
    monkeypatch.setattr(container, "PULL_SECONDS", 60 if event else 0.5)
    pulling_engine.events += [{"status": "Pulling"}, event]

    with pytest.raises(SetupError, match=message), open_sandbox(SandboxSettings(image="python:3"), calc):
        pass
