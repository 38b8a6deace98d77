"""Builds one of the Dockerfiles in dockerfiles/ as one container and one commit.

The engines' build API cannot mount a file, so a CA bundle would stay in a layer, and it commits after every line.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from harness.sandbox.docker.builds.proxies import proxy_variables
from harness.sandbox.docker.builds.search import SecretSearch
from harness.sandbox.docker.calls import engine_call, request
from harness.sandbox.docker.container import Container
from harness.sandbox.docker.engine import Engine
from harness.sandbox.recipes.layer import AddInputs, Layer, packed_inputs, run_commands
from harness.sandbox.settings import BuildSettings

BUILT_LABEL = "swe-harness.built"


def build_layer(
    engine: Engine,
    layer: Layer,
    parent: str,
    settings: BuildSettings,
    add_inputs: AddInputs = lambda _: None,
) -> None:
    """Builds `layer` on the image `parent`."""
    search = SecretSearch(engine, settings, layer.texts)
    with packed_inputs(layer, settings, add_inputs) as inputs, _container(engine, layer, parent, settings) as container:
        engine.put_archive(container.id, inputs)
        run_commands(container, layer, settings, proxy_variables(settings))
        with engine_call(f"save {layer.name}"):
            # The SDK's own `commit` gives up after the connection's short timeout.
            commit = {"params": {"container": container.id, "pause": "false"}, "json": {"Cmd": ["bash"]}}
            image = request(engine.api, "POST", "commit", timeout=settings.timeout_seconds, **commit).json()["Id"]
    search.name_if_clean(image, layer.name)


@contextmanager
def _container(engine: Engine, layer: Layer, parent: str, settings: BuildSettings) -> Iterator[Container]:
    with engine.build_container(
        parent,
        ["bash", "-c", f"trap exit TERM; sleep {settings.lifetime} & wait"],
        environment=layer.kept_variables(),
        working_dir=layer.workdir,
        labels={BUILT_LABEL: "1"},
        host_config=engine.api.create_host_config(auto_remove=True, network_mode=settings.network),
    ) as container:
        with engine_call("start a build container"):
            engine.api.start(container.id)
        # However this process ends, its connection closes, and the container then stops itself.
        with closing(container.stream("cat; kill 1")), engine.cancellation.on_closing(container.close):
            yield container
