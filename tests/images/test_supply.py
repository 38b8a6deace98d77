import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.errors import InfraError, InputError
from harness.images.settings import ImageSettings
from harness.images.supply import ImageSupply
from harness.sandbox.docker.images import DockerImages
from harness.sandbox.protocol import BuildFailed
from harness.sandbox.registry import connect
from harness.tasks.recipe import Recipe
from tests.engine_proxy import EngineProxy
from tests.engines import KINDS, connected, eventually
from tests.registry import refusing_address

on_both = pytest.mark.parametrize("world", KINDS, indirect=True)


def use(supply, task):
    with supply.use(task) as image:
        return image


def retries(world):
    return [line for line in world.said if "trying again" in line]


@on_both
def test_a_missing_image_is_pulled_once_for_all_who_wait(world):
    task, supply = world.task(), world.supply()
    assert supply.present(task) is None
    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(use, [supply] * 6, [task] * 6)) == {world.ids[task.instance_id]}
    assert world.said == [f"Pulling {task.image}"]


def test_a_rate_limit_is_waited_out(world):
    task = world.task()
    world.break_next(task, [429] * 7)
    assert use(world.supply(), task) == world.ids[task.instance_id]
    assert retries(world) and all("limits its rate" in line for line in retries(world))


@on_both
@pytest.mark.parametrize("fault", ["cut", 503])
def test_a_broken_transfer_is_tried_again(world, fault):
    task = world.task()
    world.break_next(task, [fault] * 4)
    assert use(world.supply(), task) == world.ids[task.instance_id]
    assert not world.registry.faults[task.instance_id, "manifests"]


@on_both
def test_a_layer_that_is_cut_short_is_fetched_again(world):
    task = world.task(100_000)
    world.break_next(task, ["cut"] * 2, "blobs")
    assert use(world.supply(), task) == world.ids[task.instance_id]
    assert world.requests(task, "blobs") > 2


def test_a_lasting_rate_limit_is_our_fault_and_is_not_met_again_by_every_trial(world):
    task, supply = world.task(), world.supply(pull_attempts=3)
    world.break_next(task, [429] * 100)
    for _ in range(5):
        with pytest.raises(InfraError, match=r"(?i)too ?many ?requests.*--registry-mirror"):
            use(supply, task)
    assert len(retries(world)) == 2


@on_both
@pytest.mark.parametrize("faults", [[], [403] * 9])
def test_a_refusal_is_not_retried_and_spoils_no_other_image(world, faults):
    refused, fine, supply = world.task(pushed=False), world.task(), world.supply()
    world.break_next(refused, faults)
    supply.expect([refused, refused, fine])
    with pytest.raises(InfraError, match=refused.instance_id):
        use(supply, refused)
    asked = world.requests(refused)
    with pytest.raises(InfraError):
        use(supply, refused)
    assert world.requests(refused) == asked and not retries(world)
    assert use(supply, fine)


def test_a_registry_that_is_down_is_not_waited_for_image_by_image(world):
    host = world.stack.enter_context(refusing_address())
    tasks = [world.task(pushed=False).model_copy(update={"image": f"{host}/image{n}"}) for n in range(8)]
    supply = world.supply(pull_workers=1)
    supply.expect(tasks)
    assert len(supply.fetch_expected()) == 8
    assert len(retries(world)) == 3 * 2


def test_pulls_run_ahead_with_their_own_concurrency(world):
    tasks, gate = [world.task() for _ in range(4)], threading.Event()
    world.stack.callback(gate.set)
    for task in tasks:
        world.break_next(task, [gate])
    supply = world.supply(pull_workers=2)
    supply.expect(tasks)
    eventually(lambda: world.requests(tasks[0]) and world.requests(tasks[1]))
    assert sum(line.startswith("Pulling") for line in world.said) == 2
    gate.set()
    eventually(lambda: all(map(world.has, tasks)))
    assert supply.fetch_expected() == {}


@pytest.mark.parametrize("stalled", [False, True])
def test_closing_the_engine_ends_a_back_off_or_a_stalled_pull(world, stalled):
    task, gate = world.task(), threading.Event()
    world.stack.callback(gate.set)
    world.break_next(task, [gate] if stalled else [429] * 100)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(use, world.supply(backoff_seconds=60), task)
        eventually(lambda: world.requests(task) if stalled else retries(world))
        world.engine.cancellation.cause = "the engine was lost"
        world.engine.close()
        with pytest.raises(InfraError, match="the engine was lost"):
            waiting.result(timeout=20)
    gate.set()
    eventually(lambda: "pull" not in {thread.name for thread in threading.enumerate()}, 20)


def test_an_image_removed_during_the_run_is_pulled_again(world):
    task, supply = world.task(), world.supply()
    image = use(supply, task)
    world.engine.api.remove_image(task.image)
    assert use(supply, task) == image


@on_both
@pytest.mark.parametrize(("offered", "taken"), [(["amd64"], "amd64"), (["amd64", "arm64"], "arm64")])
def test_an_arm64_engine_gets_a_native_image_or_else_the_one_for_amd64(world, offered, taken):
    task = world.task(pushed=False)
    world.registry.push_index(task.instance_id, offered)
    world.engine.info["Architecture"] = "aarch64"
    world.stack.callback(world.engine.remove_image, task.image)
    assert world.engine.images.inspect(use(world.supply(), task)).architecture == taken
    assert any("emulated" in line for line in world.said) == (taken == "amd64") and not retries(world)


@pytest.mark.parametrize(
    ("helper", "cause"), [("absent", "docker-credential-absent, which is not on PATH"), ("locked", "keyring is locked")]
)
def test_a_credential_helper_that_cannot_work_is_named_and_not_retried(world, hub, monkeypatch, helper, cause):
    (world.folder / "config.json").write_text(json.dumps({"credsStore": helper}))
    (world.folder / "docker-credential-locked").write_text("#!/bin/sh\necho the keyring is locked\nexit 1\n")
    (world.folder / "docker-credential-locked").chmod(0o755)
    monkeypatch.setenv("PATH", str(world.folder), prepend=":")
    task, supply = world.task(), world.supply()
    supply.expect([task])
    with pytest.raises(InfraError, match=cause) as raised:
        use(supply, task)
    assert "config.json" in str(raised.value) and not retries(world)


def test_a_login_that_cannot_be_read_is_not_laid_to_the_engine(tmp_path, monkeypatch):
    (tmp_path / "config.json").write_text(json.dumps({"auths": {"example.org": {"auth": "bm8gY29sb24="}}}))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    with pytest.raises(InputError, match=r"config\.json: a login cannot be read"), connect():
        pass


def test_a_full_disk_is_found_before_the_work_starts(world, monkeypatch):
    monkeypatch.setattr(DockerImages, "free_space", lambda _: 10**8)
    task = world.task()
    with pytest.raises(InfraError, match=r"only 100.0 MB is free"):
        world.supply().expect([task])
    assert not world.requests(task)
    world.pull_by_hand(task)
    world.supply().expect([task])


def test_with_little_disk_there_is_a_warning_and_no_pulling_ahead(world, monkeypatch):
    monkeypatch.setattr(DockerImages, "free_space", lambda _: 15 * 10**8)
    first, second, supply = world.task(), world.task(), world.supply()
    supply.expect([first, second])
    assert use(supply, first) and not world.requests(second)
    assert "too little for 2 more images" in world.said[0]


def test_fifty_thousand_trials_ask_the_engine_once_an_image(world):
    tasks = [world.task(), world.task()]
    for task in tasks:
        world.pull_by_hand(task)
    with EngineProxy(world.engine, timeout=60) as proxy, connected("docker", **proxy.env) as engine:
        assert engine.capabilities
        supply, before = ImageSupply(engine, ImageSettings()), proxy.requests
        supply.expect(tasks * 25_000)
        for task in tasks * 25_000:
            supply.done(task)
        assert proxy.requests - before == 2


def test_a_task_with_a_recipe_is_built_on_a_parent_that_is_pulled(world, tmp_path):
    parent = world.task()
    (tmp_path / "task").mkdir()
    (tmp_path / "task/Dockerfile").write_text(f"FROM {parent.image}\n")
    task = parent.model_copy(update={"recipe": Recipe(dockerfile=tmp_path / "task/Dockerfile")})
    supply = world.supply(template="unused/{id}")
    image = use(supply, task)
    world.stack.callback(world.engine.api.remove_image, image)
    assert supply.name(task).startswith("swe-harness/task:") and image != world.ids[parent.instance_id]
    assert f"Pulling {parent.image}" in world.said


@pytest.mark.parametrize(("step", "is_the_recipes_fault"), [("exit 1", True), ("cat /etc/passwd > /dev/full", False)])
def test_a_build_that_meets_a_full_disk_is_not_the_recipes_fault(world, base_image, step, is_the_recipes_fault):
    (dockerfile := world.folder / "context" / "Dockerfile").parent.mkdir()
    dockerfile.write_text(f"FROM {base_image}\nRUN {step}\n")
    task = world.task(pushed=False).model_copy(update={"recipe": Recipe(dockerfile=dockerfile)})
    with pytest.raises(InfraError) as caught, world.supply().use(task):
        pass
    assert isinstance(caught.value, BuildFailed) == is_the_recipes_fault
