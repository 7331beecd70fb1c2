"""The `docker` sandbox: a new container for each command, with the image's toolchain and none of the host's."""

import io
import logging
import os
import struct
import tarfile
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import docker
from docker.errors import DockerException, ImageNotFound, NotFound
from docker.types import LogConfig, Mount
from docker.utils import parse_repository_tag

from bot.config.settings import SandboxSettings
from bot.core import toolchains
from bot.core.errors import MiracleError, SetupError
from bot.core.scratch import is_in_use
from bot.sandbox import mounts, ports, variables
from bot.sandbox.base import KILLED, BaseSandbox, CommandRequest, launcher, too_much_memory

log = logging.getLogger(__name__)

LABEL = "miracle.checkout"
OWNER_LABEL, SCRATCH_LABEL = "miracle.owner", "miracle.scratch"
# Kills the container when its input closes. Nothing is written there, so that happens only when Miracle ends.
_EXIT_WITH_MIRACLE = "exec 3<&0; { read -r _ <&3; kill -9 -1; } >/dev/null 2>&1 & exec 3<&-"
_HEADER = struct.Struct(">4xI")  # The engine sends output in frames, each led by its size.

START_SECONDS = 30
STOP_SECONDS = 10
PULL_SECONDS = 300
BUILD_SECONDS = 600

ENGINE_ERRORS = (DockerException, OSError)  # Errors of `requests` are OSErrors.


class DockerSandbox(BaseSandbox):
    kind = "docker"

    def __init__(self, settings: SandboxSettings, checkout: Path, scratch: Path) -> None:
        super().__init__(settings, checkout, scratch)
        if bool(settings.image) == bool(settings.dockerfile):
            raise SetupError(
                "The docker sandbox needs one of `sandbox.image`, such as `python:3.12`, and `sandbox.dockerfile`."
            )
        self._mounts = mounts.named_mounts(settings.mounts, self.checkout)
        with closing(connect(START_SECONDS)) as api:
            self._version = api.api_version
            _remove_abandoned(api)
            if settings.dockerfile:
                self._image = built_image(api, self.checkout, settings.dockerfile)
            else:
                self._image = present_image(api, str(settings.image))
            # A rootless engine's root is the user, and its other users cannot touch the user's files.
            rootless = "name=rootless" in (api.info().get("SecurityOptions") or ())
        self._user = "0:0" if rootless else f"{os.getuid()}:{os.getgid()}"
        self._passwd = self.scratch / "passwd"
        self._passwd.write_text(mounts.passwd(*map(int, self._user.split(":"))))

    def _toolchain_state(self) -> object:
        return self._image

    def probe(self) -> None:
        dirs = self._probe_dirs()
        try:
            probe = self.run(": > written", dirs, timeout=START_SECONDS)
        except _EngineError as error:
            raise SetupError(str(error)) from error
        if probe.exit_code or not (dirs.tree / "written").exists():
            raise SetupError(
                f"The docker sandbox cannot run a command ({probe.output.strip()}). The image needs /bin/sh, "
                f"and the engine must see {self.scratch.parent} as Miracle does; TMPDIR moves that folder."
            )

    def _execute(self, request: CommandRequest) -> int:
        name = f"miracle-{uuid.uuid4().hex}"  # Known in advance, in case the reply to `create` is lost.
        try:
            with closing(connect(START_SECONDS, self._version)) as api:
                api.create_container(self._image, name=name, use_config_proxy=False, **self._options(api, request))
                return self._start_and_wait(api, name, request)
        except ENGINE_ERRORS as error:
            raise _EngineError(error, self.scratch.parent) from error
        finally:
            self._remove(name)

    def _start_and_wait(self, api: docker.APIClient, name: str, request: CommandRequest) -> int:
        channel: Any = api.attach_socket(name, params={"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
        connection = getattr(channel, "_sock", channel)
        pending = bytearray()
        with closing(connection), closing(channel):
            api.start(name)
            for has_data in self._follow(connection.fileno(), request):
                if has_data:
                    if not (chunk := connection.recv(1 << 16)):
                        break
                    pending += chunk
                    request.output.add(b"".join(_whole_frames(pending)))
            exit_code = int(api.wait(name, timeout=STOP_SECONDS)["StatusCode"])
        if exit_code == KILLED and api.inspect_container(name)["State"]["OOMKilled"]:
            raise too_much_memory(self.settings)
        return exit_code

    def _remove(self, name: str) -> None:
        try:
            with closing(connect(STOP_SECONDS, self._version)) as api, suppress(NotFound):
                api.remove_container(name, force=True, v=True)
        except ENGINE_ERRORS as error:
            log.warning("The container %s could not be removed: %s", name, error)

    def _options(self, api: docker.APIClient, request: CommandRequest) -> dict[str, Any]:
        relay = [ports.relay_script(self.settings.ports)] if self.settings.ports and not request.network else []
        shell, *arguments = launcher(request.command, self.checkout, request.directory, [_EXIT_WITH_MIRACLE, *relay])
        memory = f"{self.settings.memory_mb}m"
        limits = api.create_host_config(
            mounts=list(self._binds(request)),
            tmpfs=dict.fromkeys(("/tmp", "/var/tmp"), f"exec,mode=1777,size={memory}"),
            network_mode="host" if request.network else "none",
            read_only=request.network,  # Else root would install into the container, and lose it all with that.
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            init=True,
            mem_limit=memory,
            memswap_limit=memory,
            shm_size=memory,
            pids_limit=self.settings.processes,
            log_config=LogConfig(type="none"),  # Else endless output would fill the engine's disk.
        )
        return {
            "entrypoint": [shell],
            "command": arguments,
            "user": self._user,
            "working_dir": "/",
            "hostname": None if request.network else "localhost",
            "environment": self._container_variables(request),
            "stdin_open": True,
            "healthcheck": {"test": ["NONE"]},
            "labels": {LABEL: str(self.checkout), OWNER_LABEL: _owner(), SCRATCH_LABEL: str(self.scratch)},
            "host_config": limits,
        }

    def _container_variables(self, request: CommandRequest) -> dict[str, str]:
        for_network = variables.online_variables(os.environ) if request.network else toolchains.OFFLINE_VARIABLES
        home = self.inside(request.dirs).home
        downloads = {
            name: str(home / folder)
            for name, folder in toolchains.CONTAINER_CACHES.items()
            if request.network or os.path.lexists(request.dirs.home / folder)
        }
        return self._variables(request, toolchains.READ_ONLY_SYSTEM_VARIABLES | for_network | downloads)

    def _binds(self, request: CommandRequest) -> Iterator[Mount]:
        dirs, inside = request.dirs, self.inside(request.dirs)
        for source, target in ((dirs.tree, inside.tree), (dirs.home, inside.home), (dirs.exchange, inside.exchange)):
            yield Mount(str(target), str(source), type="bind")
        shown = {path: path for path in mounts.usable_mounts(self._mounts, self.checkout, dirs.tree)}
        shown |= dict.fromkeys(mounts.open_sockets(shown).difference(shown), Path(os.devnull))
        if request.network:
            shown |= mounts.network_files(self.scratch, self.checkout, os.environ)
        if self.settings.ports:
            shown[ports.INSIDE] = self.scratch / "ports"
        shown[Path("/etc/passwd")] = self._passwd  # The image does not know this user, or not with this home.
        for target, source in shown.items():
            yield Mount(str(target), str(source), type="bind", read_only=True)


def _owner() -> str:
    """Runs with the same owner see the same temporary folders. An engine may serve many owners."""
    view = Path("/proc/self/ns/mnt")
    return f"{os.getuid()}@{os.uname().nodename}:{view.stat().st_ino if view.exists() else 0}"


def _remove_abandoned(api: docker.APIClient) -> None:
    """Remove the containers of killed runs. They have stopped by themselves."""
    with suppress(*ENGINE_ERRORS):
        for container in api.containers(all=True, filters={"label": f"{OWNER_LABEL}={_owner()}"}):
            if container["State"] != "running" and not is_in_use(Path(container["Labels"][SCRATCH_LABEL])):
                api.remove_container(container["Id"], v=True)


def _whole_frames(pending: bytearray) -> Iterator[bytes]:
    while len(pending) >= _HEADER.size and len(pending) >= (end := _HEADER.size + _HEADER.unpack_from(pending)[0]):
        yield bytes(pending[_HEADER.size : end])
        del pending[:end]


class _EngineError(MiracleError):
    """The engine failed, which must never count as a failing test."""

    def __init__(self, error: Exception, shared: Path) -> None:
        message = str(getattr(error, "explanation", None) or error).strip()
        if "no space left" in message.lower():
            remedy = "Its disk is full: free some space, for example with `docker system prune`."
        elif "bind source path" in message or "not shared" in message:
            remedy = f"It must see {shared} as Miracle does: share that folder with it, or point TMPDIR at one it sees."
        else:
            remedy = "Check with `docker info` that it is running, then try again."
        super().__init__(f"The Docker engine could not run a command ({message}). {remedy}")


def connect(timeout: int, version: str | None = None) -> docker.APIClient:
    try:
        return docker.from_env(timeout=timeout, version=version).api
    except ENGINE_ERRORS as error:
        denied = "Permission denied" in str(error)
        remedy = "Add this user to the `docker` group" if denied else "Start it, or point DOCKER_HOST at one"
        raise SetupError(
            f"The Docker engine does not answer ({error}). {remedy}; or set `sandbox.kind: bubblewrap`."
        ) from error


def present_image(api: Any, name: str) -> str:
    """Return the image's id. Pull the image first if the engine lacks it."""
    remedy = "Check `sandbox.image`, and run `docker login` first if it is private."
    with _explained(f"The image {name} cannot be pulled", remedy):
        with suppress(ImageNotFound):
            return str(api.inspect_image(name)["Id"])
        repository, tag = parse_repository_tag(name)
        _job_events(lambda: api.pull(repository, tag or "latest", stream=True, decode=True), PULL_SECONDS)
        return str(api.inspect_image(name)["Id"])


def built_image(api: docker.APIClient, checkout: Path, dockerfile: str) -> str:
    """Build an image and return its id. The build sees only the Dockerfile, since the checkout holds credentials."""
    file = checkout / dockerfile
    if not file.is_file() or not file.resolve().is_relative_to(checkout) or ".git" in file.resolve().parts:
        raise SetupError(f"`sandbox.dockerfile` names {dockerfile}, which is no file in the repository.")
    context = io.BytesIO()
    with tarfile.open(fileobj=context, mode="w", dereference=True) as archive:
        archive.add(file, "Dockerfile")
    context.seek(0)
    options: dict[str, Any] = {"custom_context": True, "forcerm": True, "decode": True, "use_config_proxy": False}
    remedy = "The build has no files to COPY: install tools there, and the project with `setup`."
    with _explained(f"{dockerfile} does not build", remedy):
        events = _job_events(
            lambda: api.build(fileobj=context, network_mode="host", timeout=BUILD_SECONDS, **options), BUILD_SECONDS
        )
        return str([event["aux"]["ID"] for event in events if "ID" in event.get("aux", {})][-1])


def _job_events(start: Callable[[], Iterable[dict[str, Any]]], seconds: float) -> list[dict[str, Any]]:
    """Return the last events of a pull or a build. A thread reads them, because the library has no time limit."""
    deadline = time.monotonic() + seconds
    outcome: Future[list[dict[str, Any]]] = Future()

    def read() -> None:
        events: list[dict[str, Any]] = []
        try:
            for event in start():
                if "error" in event or time.monotonic() > deadline:
                    message = "".join(earlier.get("stream", "") for earlier in events)[-1000:]
                    raise DockerException(f"{message}{event.get('error', 'it took too long')}")
                events = [*events[-50:], event]
            outcome.set_result(events)
        except Exception as error:
            outcome.set_exception(DockerException(str(error)))

    threading.Thread(target=read, name="image", daemon=True).start()
    try:
        return outcome.result(seconds)
    except TimeoutError:
        raise DockerException(f"it took more than {seconds:g} s") from None


@contextmanager
def _explained(failure: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except ENGINE_ERRORS as error:
        message = str(getattr(error, "explanation", None) or error).strip()
        if "no space left" in message.lower():
            remedy = "Docker's disk is full: free some space, for example with `docker system prune`."
        raise SetupError(f"{failure}: {message}\n{remedy}") from error
