"""The image of the container that stands beside a task that needs a network."""

from harness.images.build import BuildFailed, BuildSettings, Say, build_environment
from harness.sandbox.engine import Engine
from harness.tasks.recipe import Environment

# Pinned, since tests assert on httpbin's answers.
_ENVIRONMENT = Environment(
    python="3.11",
    pip_packages=("httpbin==0.10.4", "flask==3.1.3", "werkzeug==3.1.9", "gunicorn==23.0.0", "trustme==1.2.1"),
)


def relay_image(engine: Engine, settings: BuildSettings, say: Say = lambda _: None) -> str:
    """Its name. It is built if it is missing."""
    try:
        return build_environment(engine, _ENVIRONMENT, settings, say)
    except BuildFailed as error:
        raise BuildFailed(f"the task needs a network, and the image of its relay is missing: {error}") from error
