"""`docker`: a new container for each command, with the image's toolchain and none of the host's."""

import logging
import os
import struct
import uuid
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import docker
from docker.errors import NotFound
from docker.types import LogConfig, Mount

from bot.core.errors import MiracleError, SetupError
from bot.sandbox import images, ports, variables, view
from bot.sandbox.base import KILLED, BaseSandbox, Cut, Output, Request, too_much_memory
from bot.sandbox.mounts import named_mounts, open_sockets, usable_mounts
from bot.sandbox.script import launcher

log = logging.getLogger(__name__)

LABEL = "miracle.checkout"
# Nothing is ever written to a container's input. It ends when the controller does, however that came about.
_LIFELINE = "exec 3<&0; { read -r _ <&3; kill -9 -1; } >/dev/null 2>&1 & exec 3<&-"
# The official images keep these outside the home folder, where they would go with the container.
_DOWNLOADS = {"CARGO_HOME": ".cargo", "GOMODCACHE": "go/pkg/mod"}
_HEADER = struct.Struct(">4xI")  # The engine sends output in frames, each led by its size.


class Container(BaseSandbox):
    kind = "docker"

    def start(self) -> None:
        settings = self.settings
        if bool(settings.image) == bool(settings.dockerfile):
            raise SetupError(
                "The docker sandbox needs one of `sandbox.image`, such as `python:3.12`, and `sandbox.dockerfile`."
            )
        self._mounts = named_mounts(settings.mounts, self.checkout)
        with closing(images.connect(images.START_SECONDS)) as api:
            self._version = api.api_version
            if settings.dockerfile:
                self._image = images.built_image(api, self.checkout, settings.dockerfile)
            else:
                self._image = images.present_image(api, str(settings.image))
            # A rootless engine's root is the user, and its other users cannot touch the user's files.
            rootless = "name=rootless" in (api.info().get("SecurityOptions") or ())
        self._user = "0:0" if rootless else f"{os.getuid()}:{os.getgid()}"
        self._passwd = self.scratch / "passwd"
        self._passwd.write_text(view.passwd(*map(int, self._user.split(":"))))
        self._open_ports()
        self._probe()

    def _toolchain(self) -> object:
        return self._image

    def _probe(self) -> None:
        dirs = self._probe_dirs()
        try:
            probe = self.run(": > written", dirs, timeout=images.START_SECONDS)
        except _EngineError as error:
            raise SetupError(str(error)) from error
        if probe.exit_code or not (dirs.tree / "written").exists():
            raise SetupError(
                f"The docker sandbox cannot run a command ({probe.output.strip()}). The image needs /bin/sh, "
                f"and the engine must see {self.scratch.parent} as Miracle does; TMPDIR moves that folder."
            )

    def _execute(self, request: Request, output: Output) -> int | Cut:
        name = f"miracle-{uuid.uuid4().hex}"  # Known in advance, in case the reply to `create` is lost.
        try:
            with closing(images.connect(images.START_SECONDS, self._version)) as api:
                api.create_container(self._image, name=name, use_config_proxy=False, **self._options(api, request))
                return self._attend(api, name, request, output)
        except images.ENGINE_ERRORS as error:
            raise _EngineError(error, self.scratch.parent) from error
        finally:
            self._remove(name)

    def _attend(self, api: docker.APIClient, name: str, request: Request, output: Output) -> int | Cut:
        channel: Any = api.attach_socket(name, params={"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
        connection = getattr(channel, "_sock", channel)
        pending = bytearray()

        def read() -> bool:
            pending.extend(chunk := connection.recv(1 << 16))
            for frame in _whole_frames(pending):
                output.add(frame)
            return bool(chunk)

        with closing(connection), closing(channel):
            api.start(name)
            if cut := self._follow(connection.fileno(), read, lambda: None, request.timeout, output):
                return cut
            exit_code = int(api.wait(name, timeout=images.STOP_SECONDS)["StatusCode"])
        if exit_code == KILLED and api.inspect_container(name)["State"]["OOMKilled"]:
            return too_much_memory(self.settings)
        return exit_code

    def _remove(self, name: str) -> None:
        try:
            with closing(images.connect(images.STOP_SECONDS, self._version)) as api, suppress(NotFound):
                api.remove_container(name, force=True, v=True)
        except images.ENGINE_ERRORS as error:
            log.warning("The container %s could not be removed: %s", name, error)

    def _options(self, api: docker.APIClient, request: Request) -> dict[str, Any]:
        relay = [ports.relay_script(self.settings.ports)] if self._bridge and not request.network else []
        shell, *arguments = launcher(request.command, self.checkout, request.directory, [_LIFELINE, *relay])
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
            "environment": self._variables(request),
            "stdin_open": True,
            "healthcheck": {"test": ["NONE"]},
            "labels": {LABEL: str(self.checkout)},
            "host_config": limits,
        }

    def _variables(self, request: Request) -> dict[str, str]:
        situation = variables.online_variables(os.environ) if request.network else variables.OFFLINE
        home = self.inside(request.dirs).home
        downloads = {
            name: str(home / folder)
            for name, folder in _DOWNLOADS.items()
            if request.network or os.path.lexists(request.dirs.home / folder)
        }
        defaults = variables.FIXED | variables.READ_ONLY_SYSTEM | situation | downloads
        return {**defaults, **self.named, "HOME": str(home), **request.env}

    def _binds(self, request: Request) -> Iterator[Mount]:
        dirs, inside = request.dirs, self.inside(request.dirs)
        for source, target in ((dirs.tree, inside.tree), (dirs.home, inside.home), (dirs.exchange, inside.exchange)):
            yield Mount(str(target), str(source), type="bind")
        shown = {path: path for path in usable_mounts(self._mounts, self.checkout, dirs)}
        shown |= dict.fromkeys(open_sockets(shown).difference(shown), Path(os.devnull))
        if request.network:
            shown |= view.network_files(self.scratch, self.checkout, os.environ)
        if self._bridge:
            shown[ports.INSIDE] = self._bridge.folder
        shown[Path("/etc/passwd")] = self._passwd  # The image does not know this user, or not with this home.
        for target, source in shown.items():
            yield Mount(str(target), str(source), type="bind", read_only=True)


def _whole_frames(pending: bytearray) -> Iterator[bytes]:
    while len(pending) >= _HEADER.size and len(pending) >= (end := _HEADER.size + _HEADER.unpack_from(pending)[0]):
        yield bytes(pending[_HEADER.size : end])
        del pending[:end]


class _EngineError(MiracleError):
    """The engine failed, which must never count as a failing test."""

    def __init__(self, error: Exception, shared: Path) -> None:
        said = str(getattr(error, "explanation", None) or error).strip()
        if "no space left" in said.lower():
            remedy = "Its disk is full: free some space, for example with `docker system prune`."
        elif "bind source path" in said or "not shared" in said:
            remedy = f"It must see {shared} as Miracle does: share that folder with it, or point TMPDIR at one it sees."
        else:
            remedy = "Check with `docker info` that it is running, then try again."
        super().__init__(f"The Docker engine could not run a command ({said}). {remedy}")
