"""Reaching the Docker engine, and getting the image that commands run in."""

import io
import tarfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import docker
from docker.errors import DockerException, ImageNotFound
from docker.utils import parse_repository_tag

from bot.core.errors import SetupError

START_SECONDS = 30
STOP_SECONDS = 10
PULL_SECONDS = 300
BUILD_SECONDS = 600

ENGINE_ERRORS = (DockerException, OSError)  # Errors of `requests` are OSErrors.


def connect(timeout: int, version: str | None = None) -> docker.APIClient:
    try:
        return docker.from_env(timeout=timeout, version=version).api
    except ENGINE_ERRORS as error:
        if "Permission denied" in str(error):
            remedy = "Add this user to the `docker` group"
        else:
            remedy = "Start it, or point DOCKER_HOST at one"
        raise SetupError(
            f"The Docker engine does not answer ({error}). {remedy}; or set `sandbox.kind: bubblewrap`."
        ) from error


def present_image(api: docker.APIClient, name: str) -> str:
    """The image's id, after pulling it if the engine lacks it."""
    remedy = "Check `sandbox.image`, and run `docker login` first if it is private."
    with _explained(f"The image {name} cannot be pulled", remedy):
        with suppress(ImageNotFound):
            return _image_id(api, name)
        repository, tag = parse_repository_tag(name)
        _follow(lambda: api.pull(repository, tag or "latest", stream=True, decode=True), PULL_SECONDS)
        return _image_id(api, name)


def built_image(api: docker.APIClient, checkout: Path, dockerfile: str) -> str:
    """The Dockerfile is all that the build sees: the checkout holds saved credentials, and `setup` has the tree."""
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
        events = _follow(
            lambda: api.build(fileobj=context, network_mode="host", timeout=BUILD_SECONDS, **options), BUILD_SECONDS
        )
        return str([event["aux"]["ID"] for event in events if "ID" in event.get("aux", {})][-1])


def _image_id(api: Any, name: str) -> str:
    return str(api.inspect_image(name)["Id"])


def _follow(start: Callable[[], Iterable[dict[str, Any]]], seconds: float) -> list[dict[str, Any]]:
    """The engine's last reports on a job. A thread reads them, since the library waits on a silent one for ever."""
    deadline = time.monotonic() + seconds
    outcome: Future[list[dict[str, Any]]] = Future()

    def read() -> None:
        events: list[dict[str, Any]] = []
        try:
            for event in start():
                if "error" in event or time.monotonic() > deadline:
                    said = "".join(earlier.get("stream", "") for earlier in events)[-1000:]
                    raise DockerException(f"{said}{event.get('error', 'it took too long')}")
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
        said = str(getattr(error, "explanation", None) or error).strip()
        if "no space left" in said.lower():
            remedy = "Docker's disk is full: free some space, for example with `docker system prune`."
        raise SetupError(f"{failure}: {said}\n{remedy}") from error
