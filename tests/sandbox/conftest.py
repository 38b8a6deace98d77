from types import SimpleNamespace

import pytest

from harness.sandbox.backend import image_id
from harness.sandbox.settings import Limits
from harness.tasks.formats.demo import load_demo
from tests.engines import KINDS, connected
from tests.support import build_settings


@pytest.fixture(scope="session")
def on(request, engine, base_image):
    """The back end that the test's parameter names, with the base image."""
    with connected(request.param) as backend:
        if request.param in KINDS and not backend.images.inspect(base_image):
            # A copy is much quicker than a second build.
            list(backend.api.load_image(engine.api.get_image(base_image)))
        name = backend.images.build_environment(load_demo().tasks[0].recipe.environment, build_settings())
        image = image_id(backend.images, name)

        def start(lifetime=300, network=False, beside=None, **limits):
            return backend.start(image, Limits(**limits), lifetime=lifetime, network=network, beside=beside)

        yield SimpleNamespace(kind=request.param, backend=backend, name=name, image=image, start=start)


@pytest.fixture(scope="session")
def box(on):
    """One sandbox, for the tests that do it no harm."""
    with on.start(output_mb=1) as sandbox:
        yield sandbox
