import json
import shutil
import ssl
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from harness.errors import InfraError, InputError
from harness.images.settings import ImageSettings
from harness.images.supply import ImageSupply
from harness.sandbox.docker.builds.builder import built_image_name
from harness.sandbox.protocol import BuildFailed
from harness.sandbox.registry import connect
from harness.sandbox.settings import Limits
from harness.tar import File, pack
from harness.tasks.formats.demo import load_demo
from harness.tasks.recipe import Environment, Recipe
from tests.support import ROOT, build_settings

TASK = load_demo().tasks[3]


def changed(**fields):
    environment = Environment(**TASK.recipe.environment.model_dump() | fields)
    return TASK.model_copy(update={"recipe": Recipe(environment=environment, source=TASK.recipe.source)})


def from_dockerfile(folder, text):
    (folder / "Dockerfile").write_text(text)
    return TASK.model_copy(update={"recipe": Recipe(dockerfile=folder / "Dockerfile")})


def run(engine, image, script):
    with engine.start(image, Limits(), lifetime=300) as box:
        result = box.exec(script, timeout=120)
    assert result.ok, result.text
    return result.text


@pytest.fixture
def made(engine, base_image):
    """The names put in this list are removed afterwards."""
    names = []
    yield names
    for name in reversed(names):
        engine.api.remove_image(name, force=True)


def test_name_follows_content_and_not_place():
    moved = TASK.model_copy(update={"recipe": TASK.recipe.model_copy(update={"source": "/else/where"}), "patch": ""})
    assert built_image_name(moved) == built_image_name(TASK)
    assert built_image_name(changed(pip_packages=TASK.recipe.environment.pip_packages[::-1])) == built_image_name(TASK)
    others = [
        TASK,
        TASK.model_copy(update={"base_commit": "0" * 40}),
        TASK.model_copy(update={"workdir": "/src"}),
        TASK.model_copy(update={"base_commit": "v1.0"}),
        moved.model_copy(update={"base_commit": "v1.0"}),
        changed(python="3.12"),
        changed(system_packages="gcc"),
        changed(pip_packages="six"),
        changed(variables={"A": "b"}),
        changed(setup="true"),
        changed(install="true"),
    ]
    assert len(set(map(built_image_name, others))) == len(others)


def test_dockerfile_name_follows_what_it_can_copy(tmp_path):
    name = built_image_name(from_dockerfile(tmp_path, "FROM a\n"))
    (tmp_path / "notes").write_text("1")
    assert built_image_name(from_dockerfile(tmp_path, "\ufeffFROM a\r\n")) == name
    (tmp_path / ".dockerignore").write_text("# comment\r\nruns\r\n")
    name = built_image_name(task := from_dockerfile(tmp_path, "FROM a\ncopy . /\n"))
    (tmp_path / "runs").write_text("1")
    assert built_image_name(task) == name
    (tmp_path / "notes").write_text("2")
    assert built_image_name(task) != name


def test_tasks_of_one_environment_add_little(engine, demo, base_image):
    shared = engine.api.inspect_image(base_image)
    for task in demo.tasks:
        image = engine.api.inspect_image(task.image)
        assert image["RootFS"]["Layers"][:-1] == shared["RootFS"]["Layers"]
        assert 0 < image["Size"] - shared["Size"] < 5e6
        assert image["Config"]["Labels"]["swe-harness.built"] == "1"


def test_image_holds_the_base_commit_installed_and_nothing_later(engine, demo):
    task, later = demo.tasks[3:5]
    script = f"""set -e
        git cat-file -e {later.base_commit} 2> /dev/null && exit 1
        git rev-parse HEAD; git status --short; cd /; python -c 'import plainly; print(plainly.__file__)'"""
    assert run(engine, task.image, script).split() == [task.base_commit, "/testbed/src/plainly/__init__.py"]


def test_threads_build_each_layer_once_and_python_is_optional(engine, made, said):
    environment = Environment(
        variables={"PATH": "/opt/tool:$PATH", "NONCE": uuid.uuid4().hex},
        setup=["mkdir /opt/tool", "ln -s /bin/echo /opt/tool/greet"],
        install="greet made > 'left [1].o'",
    )
    task = TASK.model_copy(update={"recipe": Recipe(environment=environment, source=TASK.recipe.source)})
    with ThreadPoolExecutor(4) as pool:
        (name,) = set(pool.map(lambda _: engine.images.build(task, build_settings()), range(4)))
    made += [engine.images.build_environment(environment, build_settings()), name]
    assert said == ["Building the environment", f"Building {task.instance_id}"]
    assert run(engine, name, "git status --short; git clean -qfd; cat left*; greet again") == "made\nagain\n"


def test_failed_install_gives_its_output_and_is_not_tried_for_ever(engine, base_image, said):
    task = changed(install=[f"echo {uuid.uuid4()}; ls /absent && true", "true"])
    for _ in range(3):
        with pytest.raises(BuildFailed, match="cannot access '/absent'"):
            engine.images.build(task, build_settings())
    assert len(said) == 2
    assert not engine.image_id(built_image_name(task))


def test_slow_install(engine, base_image):
    with pytest.raises(BuildFailed, match="took over 1 s"):
        engine.images.build(changed(install="sleep 100"), build_settings(timeout_seconds=1))


def wait_for(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def builders(engine, timeout):
    """A build container's command holds its lifetime, so an odd timeout marks it as this test's."""
    return [found for found in engine.api.containers(all=True) if f" {2 * timeout + 600} " in found["Command"]]


def test_killed_process_leaves_no_build_container(engine, base_image):
    timeout = 200.0 + uuid.uuid4().int % 2**16 / 2**16
    code = (
        "from tests.sandbox.docker.builds.test_build import *\n"
        "with connect() as engine:\n"
        f"    task = changed(install='touch /begun; sleep {timeout}')\n"
        f"    engine.images.build(task, build_settings(timeout_seconds={timeout}))"
    )
    with subprocess.Popen([sys.executable, "-c", code], cwd=ROOT) as process:
        try:
            wait_for(lambda: any(found["State"] == "running" for found in builders(engine, timeout)))
            waiting = ["bash", "-c", "until [ -e /begun ]; do sleep 0.1; done"]
            engine.api.exec_start(engine.api.exec_create(builders(engine, timeout)[0], waiting))
        finally:
            process.kill()
    wait_for(lambda: not builders(engine, timeout))


def test_closing_the_engine_stops_a_build(base_image):
    timeout = 200.0 + uuid.uuid4().int % 2**16 / 2**16
    with connect() as engine, ThreadPoolExecutor() as pool:
        build = pool.submit(
            engine.images.build, changed(install=f"sleep {timeout}"), build_settings(timeout_seconds=timeout)
        )
        wait_for(lambda: builders(engine, timeout))
        engine.close()
        assert isinstance(build.exception(timeout=90), InfraError)
        wait_for(lambda: not builders(engine, timeout))


@contextmanager
def serving(context=None):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(self.path.encode() + b"\n")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.server_port
        server.shutdown()


@pytest.mark.parametrize("kind", ["environment", "dockerfile"])
def test_proxy_and_ca_bundle_serve_the_build_and_do_not_stay(engine, base_image, made, tmp_path, monkeypatch, kind):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key -out ca"
    subprocess.run(["openssl", *request.split()], cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "ca", tmp_path / "key")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving(context) as secure, serving() as proxy:
        fetch = (
            "python -c 'import sys, urllib.request as r; [print(r.urlopen(u).read().decode()) for u in sys.argv[1:]]'"
        )
        fetch += f" https://127.0.0.1:{secure}/trusted http://localhost:{proxy}/proxied > /fetched"
        task = changed(install=fetch)
        if kind == "dockerfile":
            task = from_dockerfile(tmp_path, f"FROM {base_image}\nRUN {fetch}\n")
        settings = build_settings(proxy=f"http://127.0.0.1:{proxy}", ca_bundle=tmp_path / "ca", network="host")
        made.append(name := engine.images.build(task, settings))
    line = (tmp_path / "ca").read_text().split("\n")[2]
    search = f"find / -xdev -type f -newer /opt/miniconda3 -exec grep -lF -e {line} {{}} +"
    script = f"cat /fetched; ! {search} | grep ."
    assert run(engine, name, script).split() == ["/trusted", f"http://localhost:{proxy}/proxied"]
    record = json.dumps([engine.api.inspect_image(name), engine.api.history(name)])
    assert not [secret for secret in (f"127.0.0.1:{proxy}", line, "ca.crt") if secret in record]


def test_a_ca_bundle_must_hold_a_certificate(tmp_path):
    (tmp_path / "ca").write_text("a key, perhaps")
    with pytest.raises(InputError, match="no certificate"):
        build_settings(ca_bundle=tmp_path / "ca").certificates()


def test_dockerfile_with_here_documents_and_a_context(engine, base_image, made, tmp_path):
    (tmp_path / "word").write_text(word := uuid.uuid4().hex)
    text = f"""FROM {base_image}
COPY word /word
RUN <<EOF_1
#!/bin/bash
words=(one "$(< /word)")
cat > /out <<EOF
RUN ${{words[*]}}
EOF
EOF_1
RUN cat >> /out <<'END'
$two
END
"""
    made.append(name := engine.images.build(from_dockerfile(tmp_path, text), build_settings()))
    assert run(engine, name, "cat /out") == f"RUN one {word}\n$two\n"


def test_failed_dockerfile(engine, base_image, tmp_path):
    task = from_dockerfile(tmp_path, f"FROM {base_image}\nRUN <<EOF\necho $((6 * 7)) reasons\nfalse\nEOF\n")
    with pytest.raises(BuildFailed, match="42 reasons"):
        engine.images.build(task, build_settings())


def test_emulation_warning(engine, base_image, made, said):
    def use(image):
        with ImageSupply(engine, ImageSettings()).use(TASK.model_copy(update={"image": image, "recipe": None})):
            return "".join(said)

    assert not use(base_image)
    name = f"swe-harness/test:{uuid.uuid4().hex}"
    config = json.dumps({"architecture": "s390x", "os": "linux", "rootfs": {"type": "layers"}, "comment": name})
    manifest = json.dumps([{"Config": "config.json", "RepoTags": [name], "Layers": []}])
    list(engine.api.load_image(pack({"config.json": File(config.encode()), "manifest.json": File(manifest.encode())})))
    made.append(name)
    assert "is for s390x" in use(name)
