"""The folder of converted images, with a real registry."""

import errno
import fcntl
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.errors import InfraError, PermanentFault
from harness.images.settings import ImageSettings
from harness.images.supply import ImageSupply
from harness.sandbox.apptainer.images.folder import plain_name
from harness.sandbox.apptainer.scratch import scratch, sweep
from harness.sandbox.protocol import BuildFailed
from harness.tasks.recipe import Environment, Recipe
from harness.tasks.task import Task
from tests.engines import connected
from tests.projects import PYTEST, commit
from tests.registry import new_repository, running_registry
from tests.support import build_settings


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("registry")) as running:
        yield running


@pytest.fixture
def own_store(tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_APPTAINER_DIR", str(tmp_path / "store"))
    monkeypatch.setenv("HARNESS_CACHE", str(tmp_path / "cache"))
    with connected("apptainer") as backend:
        yield backend


def task_of(image="", **fields):
    return Task(**{"instance_id": new_repository(), "base_commit": "0" * 40} | fields, fail_to_pass=("t",), image=image)


def test_jobs_that_want_one_image_convert_it_once_and_it_has_dockers_id_and_digest(own_store, registry, tmp_path):
    repository = new_repository()
    image, digest = registry.push(repository)
    name = f"{registry.host}/{repository}"
    with connected("apptainer") as other, ThreadPoolExecutor() as pool:

        def fetch(backend):
            with ImageSupply(backend, ImageSettings()) as supply, supply.use(task_of(name)) as found:
                return found

        assert list(pool.map(fetch, [own_store, other])) == [image, image]
    assert registry.requests[repository, "blobs"] == 2  # its settings and its layer
    found = own_store.images.inspect(f"{name}:latest")
    assert (found.id, found.repo_digests) == (image, (f"{name}@{digest}",))
    assert own_store.images.inspect(f"{name}:other@{digest}") == found
    own_store.images.remove(name)
    assert [path for path in (tmp_path / "store").glob("*/*") if path.parent.name != "locks"] == []


def test_a_budget_evicts_and_a_missing_image_is_not_tried_again(own_store, registry):
    names = [new_repository() for _ in range(3)]
    ids = [registry.push(name, 10**6)[0] for name in names]
    with ImageSupply(own_store, ImageSettings(disk_budget=2_500_000)) as supply:
        for name in names:
            with supply.use(task_of(f"{registry.host}/{name}")):
                pass
        assert own_store.images.ids() == set(ids[1:])
        with pytest.raises(InfraError, match=r"(?i)unknown"), supply.use(task_of(f"{registry.host}/{names[0]}:none")):
            pass


@pytest.mark.parametrize(
    ("name", "plain"),
    [
        ("debian", "debian:latest"),
        ("docker.io/library/debian:12", "debian:12"),
        ("localhost:5000/a/b", "localhost:5000/a/b:latest"),
        ("localhost:5000/a:1@sha256:ab", "localhost:5000/a@sha256:ab"),
    ],
)
def test_each_image_has_one_spelling(name, plain):
    assert plain_name(name) == plain_name(plain) == plain


def test_a_sets_build_has_no_network_and_keeps_no_secret(apptainer, tmp_path):
    base = commit(tmp_path, {"a": ""})

    def build(install, **settings):
        environment = Environment(**dict(PYTEST) | {"install": (install,)})
        task = task_of(base_commit=base, recipe=Recipe(environment=environment, source=str(tmp_path)))
        return apptainer.images.build(task, build_settings(**settings))

    apptainer.images.build_environment(PYTEST, build_settings())
    with pytest.raises(BuildFailed, match=r"(?s)has only lo:\n.*--build-network host"):
        build("echo has only $(grep -o '^[^|]*:' /proc/net/dev) >&2; exit 1")
    with pytest.raises(BuildFailed, match="the proxy's password in /kept"):
        build("echo $https_proxy > /kept", proxy="http://user:pa55-w0rd-0f-m1ne@127.0.0.1:1")
    with pytest.raises(PermanentFault, match="no Dockerfile"):
        apptainer.images.build(task_of(recipe=Recipe(dockerfile=tmp_path / "a")), build_settings())


def test_a_sweep_spares_a_living_run_and_another_machines(tmp_path):
    (tmp_path / "swe-harness-scratch-elsewhere-1").mkdir()
    (tmp_path / "swe-harness-scratch-elsewhere-1" / "claimed").touch()
    with scratch(tmp_path) as living:
        dead = living.with_name(f"{living.name}-dead")
        dead.mkdir()
        (dead / "claimed").touch()
        sweep(tmp_path)
        assert sorted(path.name for path in tmp_path.iterdir()) == sorted(
            [living.name, "swe-harness-scratch-elsewhere-1"]
        )


def test_a_sweep_spares_a_living_run_where_there_are_no_locks(tmp_path, monkeypatch):
    def without_locks(descriptor, mode):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", without_locks)
    with scratch(tmp_path) as living:
        sweep(tmp_path)
        assert living.exists()
