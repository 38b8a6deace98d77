"""Turns the Docker SDK's many exceptions into one."""

from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException

from docker.errors import APIError, DockerException
from urllib3.exceptions import HTTPError

from harness.errors import InfraError


@contextmanager
def engine_call(doing: str) -> Iterator[None]:
    try:
        yield
    except APIError as error:
        raise InfraError(f"the engine could not {doing}: {error.explanation or error}") from error
    except (DockerException, OSError, HTTPError, HTTPException) as error:
        raise InfraError(f"the engine did not answer when asked to {doing}: {error}") from error
