"""Calls to the engine: one exception in place of the SDK's many, and the requests that the SDK cannot make."""

from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException
from typing import Any

import requests
from docker import APIClient
from docker.errors import APIError, DockerException, create_api_error_from_http_exception
from urllib3.exceptions import HTTPError

from harness.errors import InfraError
from harness.sandbox.protocol import ExternalFault


@contextmanager
def engine_call(doing: str) -> Iterator[None]:
    """Turns whatever the SDK raises in the block into an InfraError that says what it was `doing`."""
    try:
        yield
    except APIError as error:
        raise InfraError(f"the engine could not {doing}: {error.explanation or error}") from error
    except (DockerException, OSError, HTTPError, HTTPException) as error:
        cause = root_cause(error)
        kind = ExternalFault if isinstance(cause, ConnectionError | FileNotFoundError | HTTPException) else InfraError
        raise kind(f"the engine did not answer when asked to {doing}: {cause}") from error


def request(api: APIClient, method: str, path: str, *, timeout: float, **options: Any) -> requests.Response:
    """Calls an endpoint where the SDK's method lacks a parameter or a fitting timeout. It raises as the SDK does."""
    reply = api.request(method, f"{api.base_url}/v{api.api_version}/{path}", timeout=timeout, **options)
    if not reply.ok:
        create_api_error_from_http_exception(requests.HTTPError(response=reply))
    return reply


def root_cause(error: BaseException) -> BaseException:
    """The first of a chain of exceptions: the SDK wraps a socket's plain error three times."""
    if isinstance(error, OSError) and error.errno:
        return error
    deeper = error.__cause__ if error.__suppress_context__ else error.__context__
    return root_cause(deeper) if deeper else error
