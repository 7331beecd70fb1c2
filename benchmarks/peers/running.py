"""One run of one bot, in a new clone and with a new home folder, as on a CI runner."""

import os
import socketserver
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.peers.bots import OFFLINE
from tests.support.model import ModelServer
from tests.support.projects import make_repository


@dataclass(frozen=True)
class Timing:
    first_request: float
    whole_run: float
    megabytes: float  # Of the bot's largest process.


def run(bot, task, environments, variables=None):
    """Stops the benchmark unless the bot asks for exactly its replies, ends well and has made the fix."""
    asked = []

    def answering(reply):
        return lambda _: asked.append(time.perf_counter()) or reply

    with tempfile.TemporaryDirectory() as folder, ModelServer() as model:
        scratch = Path(folder)
        project = make_repository(scratch / "project", task.files)
        model.script(*map(answering, replies := bot.replies(task)))
        env = _variables(scratch, environments, model.url) | (variables or {})
        program, *arguments = bot.command(task, scratch)
        command = [environments / bot.package / "bin" / program, *arguments]
        with (scratch / "printed").open("wb") as log:
            started = time.perf_counter()
            child = subprocess.Popen(command, cwd=project, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            _, child.returncode, usage = os.wait4(child.pid, 0)
            ended = time.perf_counter()
        if child.returncode or len(model.requests) != len(replies) or not task.is_solved_in(project, env):
            sys.exit(f"{bot.title} did not make the fix as scripted:\n{(scratch / 'printed').read_text()[-4000:]}")
    return Timing(asked[0] - started, ended - started, usage.ru_maxrss * 1024 / 1e6)


def warm_up(bot, task, environments):
    """A run that is not counted. It also shows that the bot asks for no host but the endpoint."""
    with _refusing_proxy() as (url, requests):
        proxies = {"http_proxy": url, "https_proxy": url, "no_proxy": "127.0.0.1"}
        run(bot, task, environments, proxies | {name.upper(): value for name, value in proxies.items()})
    if requests:
        sys.exit(f"{bot.title} asked for another host: {requests}")


def _variables(scratch, environments, url):
    (scratch / "home").mkdir()
    programs = [environments / "pytest/bin", *os.get_exec_path()]
    endpoint = {"OPENAI_API_KEY": "made-up-key", "OPENAI_BASE_URL": url, "OPENAI_API_BASE": url}
    basics = {"HOME": str(scratch / "home"), "PATH": os.pathsep.join(map(str, programs)), "LANG": "C.UTF-8"}
    return basics | endpoint | OFFLINE


@contextmanager
def _refusing_proxy():
    requests = []

    class Refusal(socketserver.StreamRequestHandler):
        def handle(self):
            requests.append(self.rfile.readline())

    with socketserver.TCPServer(("127.0.0.1", 0), Refusal) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_address[1]}", requests
        server.shutdown()
