"""Builds one of the Dockerfiles in dockerfiles/ as one container and one commit.

The engines' build API cannot mount a file, so a CA bundle would stay in a layer, and it commits after every line.
"""

import tarfile
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from string import Template
from typing import Any

from docker.errors import create_api_error_from_http_exception
from requests import HTTPError, Response

from harness.files import bundled, digest, printable
from harness.redaction import redact, without_password
from harness.sandbox.docker.builds.network import loopback_hint, proxy_variables
from harness.sandbox.docker.builds.secrets import (
    SEARCHED,
    Secrets,
    may_keep_password,
    remove_if_holding,
    secrets_in_play,
)
from harness.sandbox.docker.calls import engine_call
from harness.sandbox.docker.container import Container
from harness.sandbox.docker.engine import Engine
from harness.sandbox.protocol import BuildFailed
from harness.sandbox.settings import DOWNLOAD_VARIABLE, BuildSettings, Limits, trust_variables

BUILT_LABEL = "swe-harness.built"
_QUIET = {
    "DEBIAN_FRONTEND": "noninteractive",
    "PIP_NO_CACHE_DIR": "1",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "PIP_ROOT_USER_ACTION": "ignore",
}


@cache
def _context(kind: str) -> dict[str, str]:
    return {path.name: path.read_text() for path in (bundled("dockerfiles") / kind).iterdir() if path.is_file()}


@dataclass(frozen=True)
class Layer:
    kind: str
    """A folder in dockerfiles/."""
    parent: "Layer | None" = None
    files: Mapping[str, str] = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)
    workdir: str | None = None
    revision: str = ""
    """Stands in the name for the inputs that are costly to make."""

    @cached_property
    def name(self) -> str:
        inputs = (_context(self.kind), self.files, self.variables, self.workdir, self.revision)
        name = f"swe-harness/{self.kind}:{digest(self.parent and self.parent.name, *inputs)[:20]}"
        if any(map(may_keep_password, [*self.files.values(), *self.variables.values()])):
            return name + SEARCHED
        return name

    def instructions(self, keyword: str) -> list[str]:
        lines = _context(self.kind)["Dockerfile"].splitlines()
        return [line.removeprefix(f"{keyword} ") for line in lines if line.startswith(f"{keyword} ")]

    def all_variables(self) -> dict[str, str]:
        known = self.parent.all_variables() if self.parent else {}
        known |= dict(line.split("=", 1) for line in self.instructions("ENV"))
        return known | {name: Template(value).safe_substitute(known) for name, value in self.variables.items()}

    def kept_variables(self) -> dict[str, str]:
        """Those of the image. The password of an index or a proxy serves only the build."""
        return {
            name: without_password(value) if DOWNLOAD_VARIABLE.search(name) else value
            for name, value in self.all_variables().items()
        }


def build_layer(
    engine: Engine,
    layer: Layer,
    parent: str,
    settings: BuildSettings,
    add_inputs: Callable[[Path], None] = lambda _: None,
) -> None:
    kept = layer.kept_variables()
    withheld = {name: value for name, value in layer.all_variables().items() if value != kept[name]}
    variables = _QUIET | withheld | proxy_variables(settings)
    recipe = [*layer.files.values(), *layer.all_variables().values()]
    secrets = secrets_in_play(settings, recipe)
    inputs = {**_context(layer.kind), **layer.files}
    if certificates := settings.certificates():
        inputs |= {"ca.crt": certificates, "apt.conf": 'Acquire::https::CaInfo "/inputs/ca.crt";\n'}
        variables |= trust_variables("/inputs/ca.crt") | {"APT_CONFIG": "/inputs/apt.conf"}
    commands = [line.partition(" ")[2] for line in layer.instructions("RUN")]
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as archive:
        for name, content in inputs.items():
            Path(scratch, name).write_text(content, "utf-8")
        add_inputs(Path(scratch))
        Path(scratch).chmod(0o755)
        with tarfile.open(fileobj=archive, mode="w") as tar:
            tar.add(scratch, "inputs", filter=lambda entry: entry.replace(uid=0, gid=0, deep=False))
        archive.seek(0)
        with _container(engine, layer, parent, settings) as container:
            with engine_call("copy a build's inputs"):
                engine.api.put_archive(container.id, "/", archive)
            # A container's variables are committed with it; a command's are not.
            script = " && ".join([*commands, "rm -rf /inputs"])
            result = container.exec(script, timeout=settings.timeout_seconds, env=variables)
            if not result.ok:
                how = f"took over {settings.timeout_seconds:g} s" if result.timed_out else "failed"
                log = last_lines(result.text)
                # The environment's setup may have named the index that a task's install uses.
                inherited = layer.parent.files.values() if layer.parent else ()
                hint = loopback_hint(settings, [*recipe, *inherited, log])
                raise BuildFailed(f"building {layer.name} {how}:\n{log}{hint}")
            with engine_call(f"save {layer.name}"):
                query = {"container": container.id, "pause": "false"}
                image = slow_post(engine, "commit", settings, params=query, json={"Cmd": ["bash"]}).json()["Id"]
    name_image(engine, image, layer.name, secrets, settings)


def name_image(engine: Engine, image: str, name: str, secrets: Secrets, settings: BuildSettings) -> None:
    """Other runs use an image as soon as it has its name, so it is searched first."""
    if found := remove_if_holding(engine, image, secrets, settings):
        raise BuildFailed(
            f"building {name} left {found}, where an agent could read it, so the image was removed. "
            "Have the recipe keep no copy: pip, apt, git and curl read a proxy from their environment, "
            "and a file that a later RUN deletes stays in its layer"
        )
    repository, tag = name.split(":")
    with engine_call(f"name {name}"):
        engine.api.tag(image, repository, tag)


def last_lines(log: str) -> str:
    # A password that is cut in two would no longer be known.
    return printable(redact("\n".join(log.strip().splitlines()[-25:]))[-4000:])


@contextmanager
def on_closing(engine: Engine, stop: Callable[[], None]) -> Iterator[None]:
    """Call `stop` if the run is interrupted during the block."""
    over = threading.Event()

    def watch() -> None:
        while not over.wait(0.2):
            if engine.cancellation.closed.is_set():
                stop()
                return

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        over.set()


@contextmanager
def _container(engine: Engine, layer: Layer, parent: str, settings: BuildSettings) -> Iterator[Container]:
    with engine.unlabelled(Limits(output_mb=1)) as container:
        with engine_call("create a build container"):
            engine.api.create_container(
                parent,
                name=container.id,
                command=["bash", "-c", f"trap exit TERM; sleep {2 * settings.timeout_seconds + 600} & wait"],
                environment=layer.kept_variables(),
                working_dir=layer.workdir,
                labels={BUILT_LABEL: "1"},
                host_config=engine.api.create_host_config(auto_remove=True, network_mode=settings.network),
                use_config_proxy=False,
            )
        with engine_call("start a build container"):
            engine.api.start(container.id)
        # However this process ends, its connection closes, and the container then stops itself.
        with closing(container.stream("cat; kill 1")), on_closing(engine, container.close):
            yield container


def slow_post(engine: Engine, endpoint: str, settings: BuildSettings, **request: Any) -> Response:
    """The SDK's own commit and import give up after the connection's short timeout."""
    url = f"{engine.api.base_url}/v{engine.api.api_version}/{endpoint}"
    reply = engine.api.post(url, timeout=settings.timeout_seconds, **request)
    if not reply.ok:
        create_api_error_from_http_exception(HTTPError(response=reply))
    return reply
