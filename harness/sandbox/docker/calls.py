"""Turns the Docker SDK's many exceptions into one."""

from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException

from docker.errors import APIError, DockerException
from urllib3.exceptions import HTTPError

from harness.errors import InfraError
from harness.sandbox.protocol import ExternalFault


@contextmanager
def engine_call(doing: str) -> Iterator[None]:
    try:
        yield
    except APIError as error:
        raise InfraError(f"the engine could not {doing}: {error.explanation or error}") from error
    except (DockerException, OSError, HTTPError, HTTPException) as error:
        cause = root_cause(error)
        kind = ExternalFault if isinstance(cause, ConnectionError | FileNotFoundError | HTTPException) else InfraError
        raise kind(f"the engine did not answer when asked to {doing}: {cause}") from error


def root_cause(error: BaseException) -> BaseException:
    """The first of a chain of exceptions: the SDK wraps a socket's plain error three times."""
    while deeper := error.__cause__ or (None if error.__suppress_context__ else error.__context__):
        if isinstance(error, OSError) and error.errno:
            break
        error = deeper
    return error
