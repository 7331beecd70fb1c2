"""A real Docker engine, and an image that holds python3, pytest and git. `.ci/run` provides both."""

import os

import pytest


def require_image():
    """The test image's name. Skips where there is none."""
    image = os.environ.get("MIRACLE_TEST_IMAGE")
    if not image:
        pytest.skip(
            "needs docker: a running engine, and MIRACLE_TEST_IMAGE naming an image with python3, pytest and git"
        )
    return image


@pytest.fixture
def docker_image():
    return require_image()


@pytest.fixture
def engine(docker_image):
    import docker

    client = docker.from_env()
    yield client
    client.close()
