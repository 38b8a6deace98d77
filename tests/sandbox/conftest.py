from types import SimpleNamespace

import pytest

from harness.sandbox.settings import Limits
from tests.engines import KINDS, connected


@pytest.fixture(scope="session", params=KINDS)
def on(request, engine, base_image):
    """Each engine in turn, with the base image."""
    image = engine.image_id(base_image)
    with connected(request.param) as chosen:
        if not chosen.image_id(image):
            list(chosen.api.load_image(engine.api.get_image(base_image)))

        def start(lifetime=300, network=False, **limits):
            return chosen.start(image, Limits(**limits), lifetime=lifetime, network=network)

        def exists(container_id):
            return bool(chosen.api.containers(all=True, filters={"id": container_id}))

        yield SimpleNamespace(kind=request.param, engine=chosen, image=image, start=start, exists=exists)


@pytest.fixture(scope="session")
def box(on):
    """One container, for the tests that do it no harm."""
    with on.start(output_mb=1) as container:
        yield container
