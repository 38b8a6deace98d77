"""What differs between the engines' image stores. `make test-containerd` runs these on Docker's newer one."""

import io
import os
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from docker import APIClient

from harness.errors import InfraError
from harness.images.ledger import Ledger
from harness.images.reference import repository
from harness.sandbox.backend import image_size
from harness.sandbox.docker import warm_layers
from harness.sandbox.docker.backend import DockerBackend
from harness.sandbox.docker.builds.builder import built_image_name
from harness.tar import File, pack, unpack
from harness.tasks.recipe import Recipe
from tests.engines import KINDS, eventually
from tests.support import build_settings

on_both = pytest.mark.parametrize("world", KINDS, indirect=True)
SIZE = 400_000


def pulled(world, size=1000):
    task = world.task(size)
    with world.supply().use(task) as image:
        return task, image


def warm_name():
    return f"swe-harness/warm:{uuid.uuid4().hex}"


def layer_of(size):
    return pack({"added": File(os.urandom(size))})


def warmed(world, parent, name, size=1000, how=warm_layers.add_layer):
    """Makes a layer whether or not another has the name, as a run on another machine may."""
    how(world.engine, parent, layer_of(size), name)
    layer = world.engine.image_id(name)
    world.stack.callback(world.engine.remove_image, layer, force=True)
    return layer


def layers_on(world, parent):
    return {name for name, layer in world.engine.images.warm_layers().items() if layer.parent == parent}


def pulled_over_its_unpacked_layers(world):
    """Docker's containerd store then fetches no archives, and calls the image unavailable though it runs."""
    task, image = pulled(world, SIZE)
    warmed(world, image, warm_name())
    world.engine.remove_image(task.image)
    world.pull_by_hand(task)
    return task


def built_on(parent, folder, hidden_text):
    (context := folder / "task").mkdir()
    (context / ".env").write_text(hidden_text)
    (context / "Dockerfile").write_text(f"FROM {parent.image}\nCOPY . /app\n")
    return parent.model_copy(update={"recipe": Recipe(dockerfile=context / "Dockerfile")})


@pytest.mark.parametrize("api_version", [None, "1.47"])
def test_a_size_is_what_the_image_takes_on_disk(world, api_version):
    """The older version of the API, which is Docker 27's, lists no manifests."""
    version = min(world.engine.api.api_version, api_version or world.engine.api.api_version)
    images = DockerBackend(world.stack.enter_context(APIClient(world.address, version=version))).images
    _, image = pulled(world, SIZE)
    assert image_size(images, image) == pytest.approx(SIZE, rel=0.1)
    added = image_size(images, warmed(world, image, warm_name(), SIZE // 2)) - image_size(images, image)
    assert added == pytest.approx(SIZE if world.on_containerd else SIZE // 2, rel=0.15)


def test_an_image_whose_layers_were_unpacked_before_its_pull_has_their_size(world):
    task = pulled_over_its_unpacked_layers(world)
    assert image_size(world.engine.images, task.image) == pytest.approx(SIZE, rel=0.1)


def test_such_an_image_gets_a_layer_with_its_settings_or_none(world):
    image, name = world.engine.image_id(pulled_over_its_unpacked_layers(world).image), warm_name()
    with suppress(InfraError):
        warmed(world, image, name)
    layer = world.engine.inspect_image(name)
    assert not layer or layer["Config"]["Cmd"] == ["none"]


@pytest.mark.parametrize("network", ["host", "bridge"])
def test_a_secret_is_not_missed_in_a_build_on_such_an_image(world, tmp_path, network):
    """On the bridge, the parent's settings are read before the build begins."""
    task = built_on(pulled_over_its_unpacked_layers(world), tmp_path, f"OPENAI_API_KEY=sk-a1b2{uuid.uuid4().hex}")
    with pytest.raises(InfraError, match=r"a vendor's key|pull it again"):
        world.engine.images.build(task, build_settings(network=network))
    assert not world.engine.image_id(built_image_name(task))


def test_what_was_built_on_such_an_image_is_listed(world, tmp_path):
    task = built_on(pulled_over_its_unpacked_layers(world), tmp_path, uuid.uuid4().hex)
    name = world.engine.images.build(task, build_settings(network="host"))
    world.stack.callback(world.engine.remove_image, name)
    assert name in world.engine.images.built()


@on_both
def test_runs_that_warm_at_once_make_one_layer_and_commit_nothing(world):
    (_, image), name = pulled(world), warm_name()
    world.stack.callback(world.engine.remove_image, name)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: world.engine.images.add_layer(image, layer_of(1000), name), range(3)))
    assert layers_on(world, image) == {name}
    # A commit, which reads the whole image below, would have left a step here.
    assert not world.engine.api.history(name)


@on_both
def test_prune_removes_the_layers_that_lost_their_name_and_no_image_of_the_users(world):
    task, name = world.task(), warm_name()
    world.pull_by_hand(task)
    image = world.ids[task.instance_id]
    nameless = [warmed(world, image, name, how=how) for how in (warm_layers.add_layer, warm_layers._commit)]
    named = warmed(world, image, name)
    container = world.container(named)
    users = world.engine.api.commit(container)["Id"]
    world.engine.api.remove_container(container)
    world.stack.callback(world.engine.remove_image, users)
    assert layers_on(world, image) == {*nameless, name}
    done = world.run("prune", "--set", world.set_file(task))
    assert done.stdout.endswith("Images removed: 3\n"), done.stdout + done.stderr
    assert not any(map(world.engine.image_id, [*nameless, name]))
    assert world.engine.image_id(users) and world.has(task)


def test_the_budget_counts_and_evicts_a_layer_that_lost_its_name(world):
    (old, image), name = pulled(world), warm_name()
    nameless, _ = (warmed(world, image, name, size) for size in (SIZE, 1000))
    new, supply = world.task(SIZE), world.supply(disk_budget=SIZE * 3 // 2)
    supply.expect([new])
    with supply.use(new):
        pass
    supply.done(new)
    eventually(lambda: not world.has(old), 10)
    assert not world.engine.image_id(nameless) and world.has(new)


def test_images_are_listed_while_others_are_removed(world):
    _, image = pulled(world)
    made = [warmed(world, image, warm_name()) for _ in range(8)]
    with ThreadPoolExecutor(1) as pool:
        removals = [pool.submit(world.engine.remove_image, layer) for layer in made]
        while not removals[-1].done():
            assert image in world.engine.images.ids()
    assert not layers_on(world, image)


def test_removing_an_image_that_was_pulled_by_digest_spares_the_users_tag(world):
    task = world.task()
    pinned = f"{repository(task.image)}@{world.digests[task.instance_id]}"
    with world.supply().use(task.model_copy(update={"image": pinned})) as image:
        world.pull_by_hand(task)
    Ledger(world.engine.images).remove(pinned, image)
    assert world.has(task)


def test_eviction_spares_the_users_tag_of_a_warm_layer(world):
    task, supply, name = world.task(SIZE), world.supply(disk_budget=SIZE // 2), warm_name()
    world.pull_by_hand(task)
    supply.expect([task])
    with supply.use(task) as image:
        layer = warmed(world, image, name, SIZE)
        world.engine.api.tag(layer, kept := f"mine-{uuid.uuid4().hex}")
        supply.adopt(task, name)
    supply.done(task)
    assert world.engine.image_id(kept) and not world.engine.image_id(name)


@on_both
def test_an_archive_with_padding_goes_into_a_container(world):
    _, image = pulled(world)
    container = world.container(image)
    # More than a pipe holds, so that an engine which stops at the end mark fails every time.
    world.engine.put_archive(container, io.BytesIO(pack({"added": File(b"whole")}) + bytes(2**20)))
    chunks, _ = world.engine.api.get_archive(container, "/added")
    assert unpack(b"".join(chunks))["added"].content == b"whole"
