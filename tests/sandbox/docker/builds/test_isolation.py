"""What a set's build cannot reach, and what its image cannot keep, on each engine."""

import base64
import json
import os
import secrets
import socket
import threading
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from harness.images.names import ImageNames
from harness.images.settings import ImageSettings
from harness.sandbox.docker.builds.builder import built_image_name
from harness.sandbox.docker.builds.commit import build_layer
from harness.sandbox.protocol import BuildFailed
from harness.sandbox.recipes.layer import Layer
from harness.sandbox.recipes.network import host_proxy_variables, loopback_hint
from harness.sandbox.settings import Limits
from tests.engines import KINDS, connected
from tests.sandbox.docker.builds.test_build import TASK, changed, from_dockerfile
from tests.support import build_settings

HINT = "--build-network host"
# As pip would: it asks the proxy in its environment for a page, with the login that it finds there.
FETCH = r"""#!/bin/bash
[[ $https_proxy =~ //(.*)@(.*):(.*) ]] && exec 3<> /dev/tcp/${BASH_REMATCH[2]}/${BASH_REMATCH[3]} || exit
login=$(printf %s "${BASH_REMATCH[1]}" | base64)
printf 'GET http://index.invalid/ HTTP/1.0\r\nProxy-Authorization: Basic %s\r\n\r\n' "$login" >&3
read -r _ status _ <&3 && [ "$status" = 200 ]
"""


@pytest.fixture(scope="module")
def rootfs(engine, base_image):
    """A shell and a few tools: every image here is read whole."""
    script = """tools=$(type -P bash base64 cat env rm sleep)
        tar -chf /small.tar /bin/sh /bin/bash /bin/fetch $tools $(ldd $tools | grep -o '/[^ ]*\\.so[^ ]*' | sort -u)"""
    with engine.start(base_image, Limits(), lifetime=300) as box:
        box.put({"/usr/bin/fetch": FETCH.encode()}, mode=0o755)
        assert box.exec(script, timeout=60).ok
        return box.get("/small.tar", limit=2**26)


@pytest.fixture(scope="module", params=KINDS)
def small(request, rootfs):
    """Each engine in turn, with an image whose label marks all that is built on it."""
    name = f"swe-harness/test:{uuid.uuid4().hex}"
    with connected(request.param) as engine:
        changes = ["ENV PATH=/usr/bin:/bin", f"LABEL parent={name}"]
        engine.api.import_image_from_data(rootfs, repository=name, changes=changes)
        yield engine, name
        engine.api.remove_image(name, force=True)


@pytest.fixture
def on(small, tmp_path):
    """Ways to build on that image, which give the new one's name."""
    engine, parent = small

    def dockerfile(text, **settings):
        task = from_dockerfile(tmp_path, f"FROM {parent}\n{text}\n")
        return engine.images.build(task, build_settings(**settings))

    def build(kind, command, variables=None, **settings):
        if kind == "dockerfile":
            return dockerfile(f"RUN {command}", **settings)
        layer = Layer("base", files={"build.sh": command}, variables=variables or {}, revision=parent)
        build_layer(engine, layer, parent, build_settings(**settings))
        return layer.name

    def made():
        """Named or not."""
        return {image["Id"] for image in engine.list_images(label=f"parent={parent}")} - {engine.image_id(parent)}

    def holders(secret):
        return [image for image in made() if secret.encode() in b"".join(engine.api.get_image(image))]

    yield SimpleNamespace(engine=engine, build=build, dockerfile=dockerfile, made=made, holders=holders)
    for image in made():
        engine.api.remove_image(image, force=True)


@pytest.fixture(autouse=True)
def no_proxy_of_the_hosts(monkeypatch):
    for name in [name for name in os.environ if "PROXY" in name.upper() or "INDEX" in name.upper()]:
        monkeypatch.delenv(name)
    monkeypatch.delenv("HARNESS_BUILD_NETWORK", raising=False)


@pytest.fixture
def proxy():
    """One on loopback that demands its password."""
    password, served = secrets.token_hex(12), []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            is_known = base64.b64decode(self.headers["Proxy-Authorization"].split()[1]).decode() == f"me:{password}"
            served.append(is_known)
            self.send_response(200 if is_known else 407)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://me:{password}@127.0.0.1:{server.server_port}"
        yield SimpleNamespace(url=url, password=password, served=served)
        server.shutdown()


@pytest.mark.parametrize("kind", ["layer", "dockerfile"])
def test_a_build_has_a_route_out_and_not_the_hosts_loopback(on, kind, proxy):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with pytest.raises(BuildFailed) as failure:
            on.build(kind, "cat /proc/net/route /proc/net/tcp; echo $https_proxy; false", proxy=proxy.url)
        said = str(failure.value)
        assert f"0100007F:{listener.getsockname()[1]:04X}" not in said
    assert "local_address" in said
    assert "eth0\t00000000" in said
    assert HINT in said
    assert "@127.0.0.1" in said
    assert proxy.password not in said


def test_a_dockerfile_that_declares_the_proxy_gets_through_it_and_keeps_nothing(on, proxy, monkeypatch):
    monkeypatch.setenv("https_proxy", proxy.url)
    text = """ARG https_proxy
ARG FTP_PROXY
ENV https_proxy=$https_proxy OTHER=$HTTPS_PROXY FTP_PROXY=$FTP_PROXY
RUN \\
  # A comment.
  fetch
RUN ["fetch"]"""
    name = on.dockerfile(text, network="host")
    assert proxy.served == [True, True]
    assert on.made() == {on.engine.image_id(name)}
    assert "https_proxy=" in on.engine.api.inspect_image(name)["Config"]["Env"]
    assert not on.holders(proxy.password)


@pytest.mark.parametrize("kind", ["layer", "dockerfile"])
def test_an_image_in_which_a_command_wrote_the_proxy_is_removed(on, kind, proxy):
    with pytest.raises(BuildFailed, match=r"left the proxy's password in /apt\.conf") as failure:
        on.build(kind, "fetch && env > /apt.conf", proxy=proxy.url, network="host")
    assert proxy.password not in str(failure.value)
    assert not on.holders(proxy.password)


@pytest.mark.parametrize("small", ["docker"], indirect=True)
class TestOnOneEngine:
    def test_a_short_password_in_a_file_that_a_later_step_deletes(self, on):
        with pytest.raises(BuildFailed, match="the proxy's password in /kept"):
            on.dockerfile("RUN echo $http_proxy > /kept\nRUN rm /kept", proxy="http://me:word@proxy.invalid:3128")

    def test_an_ordinary_password_is_not_found_by_chance(self, on):
        on.build("layer", "echo http://user:password@host > /manual", proxy="http://user:password@proxy.invalid")

    def test_a_failed_build_leaves_no_step_that_holds_the_password(self, on):
        with pytest.raises(BuildFailed, match=r"me:.*@proxy\.invalid") as failure:
            on.dockerfile("RUN env > /kept\nRUN cat /kept; false", proxy="me:hunter2@proxy.invalid:3128")
        assert "hunter2" not in str(failure.value)
        assert not on.holders("hunter2")

    def test_the_proxy_of_dockers_own_config_is_treated_alike(self, on, proxy, tmp_path, monkeypatch):
        (tmp_path / "config.json").write_text(json.dumps({"proxies": {"default": {"httpsProxy": proxy.url}}}))
        monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
        on.dockerfile("ENV COPY=$https_proxy\nRUN fetch", network="host")
        assert proxy.served == [True]
        assert not on.holders(proxy.password)

    def test_an_indexs_password_serves_the_build_alone(self, on, proxy):
        name = on.build("layer", "https_proxy=$PIP_INDEX_URL fetch", {"PIP_INDEX_URL": proxy.url}, network="host")
        assert f"PIP_INDEX_URL=http://{proxy.url.split('@')[1]}" in on.engine.api.inspect_image(name)["Config"]["Env"]
        assert not on.holders(proxy.password)

    def test_a_password_in_the_dockerfile_would_stay_in_its_history(self, on):
        with pytest.raises(BuildFailed, match="a URL's password in the image's settings or history"):
            on.dockerfile(f"LABEL origin=https://me:a&{secrets.token_hex(8)}@git.invalid/a.git")

    @pytest.mark.parametrize("file", [".env", ".git/config"])
    def test_a_secret_that_is_copied_from_the_context(self, on, tmp_path, monkeypatch, file):
        monkeypatch.setenv("SHOP_API_KEY", key := secrets.token_hex(12))
        (tmp_path / ".git").mkdir()
        texts = {".env": f"KEY={key}", ".git/config": f"url = https://me:{secrets.token_hex(12)}@git.invalid/a.git"}
        (tmp_path / file).write_text(texts[file])
        with pytest.raises(BuildFailed, match=f"in /src/{file}"):
            on.dockerfile("COPY . /src")

    def test_the_engine_fetches_nothing_for_a_dockerfile_or_its_parent(self, on, proxy):
        step = f"ADD http://{proxy.url.split('@')[1]}/private /got"
        parent = on.dockerfile(f"ONBUILD {step}", network="host")
        for text in (step, f"FROM {parent}"):
            with pytest.raises(BuildFailed, match=f"`{step}` can use this machine's own network.*{HINT}"):
                on.dockerfile(text)


def test_the_hint_is_only_for_loopback_on_an_isolated_network(monkeypatch):
    monkeypatch.setenv("no_proxy", "localhost:80")
    index = ["pip install -i http://localhost:3141/simple a"]

    def hint(texts, **given):
        settings = build_settings(**given)
        return loopback_hint(settings, host_proxy_variables(settings), texts)

    assert HINT in hint(index) and not hint(index, network="host")
    assert not hint(["pip install a"], proxy="http://localhost.invalid:1")
    for name in ("HTTP_PROXY", "PIP_INDEX_URL"):
        with monkeypatch.context() as patch:
            patch.setenv(name, "http://[::1]:3128")
            assert HINT in hint([])


def test_an_image_that_an_earlier_release_may_have_left_a_password_in_is_not_reused(tmp_path):
    """The hashes are those of the release before."""
    declaring = from_dockerfile(tmp_path, "FROM a\nARG https_proxy\n")
    assert built_image_name(declaring) != "swe-harness/task:662683d10e423af7808a"
    assert ImageNames(ImageSettings()).recipe(declaring) == "662683d10e423af7808a"
    assert built_image_name(from_dockerfile(tmp_path, "FROM a\n")) == "swe-harness/task:f74a008a7b8c160dc4f6"
    (tmp_path / "setup.sh").write_text("echo $HTTP_PROXY > /kept")
    assert built_image_name(from_dockerfile(tmp_path, "FROM a\nCOPY . /\n")).endswith("-searched")
    assert built_image_name(changed(install="pip config set global.proxy $https_proxy")).endswith("-searched")
    assert not built_image_name(TASK).endswith("-searched")


def test_a_key_in_a_hidden_file_of_the_context_stays_out_of_the_image(on, tmp_path):
    (tmp_path / ".env").write_text(f"OPENAI_API_KEY=sk-a1b2{secrets.token_hex(12)}\n")
    with pytest.raises(BuildFailed, match=r"a vendor's key in /app/\.env"):
        on.dockerfile("COPY . /app")
