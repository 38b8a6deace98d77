from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.images import budget
from harness.sandbox.docker.warm_layers import WARM_LABEL
from tests.engines import KINDS, eventually

on_both = pytest.mark.parametrize("world", KINDS, indirect=True)
SIZE = 100_000


def trial(supply, task):
    with supply.use(task) as image:
        pass
    supply.done(task)
    return image


def pulls(world):
    return sum(line.startswith("Pulling") for line in world.said)


@on_both
def test_a_run_stays_within_its_budget_and_pulls_each_image_once(world):
    tasks = [world.task(SIZE) for _ in range(6)]
    supply, trials, most = world.supply(disk_budget=250_000), [task for task in tasks for _ in range(3)], []
    supply.expect(trials)

    def watched(task):
        with supply.use(task) as image:
            most.append(sum(world.ids[task.instance_id] in here for here in [listed()] for task in tasks))
            assert world.engine.image_id(image)
        supply.done(task)

    def listed():
        return [image["Id"] for image in world.engine.list_images(reference=f"{world.registry.host}/*")]

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(watched, trials))
    assert max(most) == 2 and pulls(world) == 6


def test_without_a_budget_nothing_is_evicted(world):
    tasks, supply = [world.task(SIZE) for _ in range(2)], world.supply()
    supply.expect(tasks)
    for task in tasks:
        trial(supply, task)
    assert all(map(world.has, tasks))


@on_both
def test_the_users_own_images_are_never_evicted(world):
    own, renamed, first, second = tasks = [world.task(SIZE) for _ in range(4)]
    world.pull_by_hand(own)
    world.pull_by_hand(renamed)
    world.engine.api.tag(renamed.image, f"mine/{renamed.instance_id}")
    world.engine.api.remove_image(renamed.image)
    supply = world.supply(disk_budget=150_000)
    supply.expect(tasks)
    for task in tasks:
        trial(supply, task)
    assert [world.has(task) for task in (own, renamed, first, second)] == [True, True, False, True]


def test_what_an_earlier_run_pulled_counts_and_goes_first(world):
    old, kept, new = (world.task(SIZE) for _ in range(3))
    for task in (kept, old):
        trial(world.supply(), task)
    supply = world.supply(disk_budget=250_000)
    supply.expect([new, kept])
    trial(supply, new)
    assert [world.has(task) for task in (old, kept, new)] == [False, True, True]


@pytest.mark.parametrize("holder", ["run", "container"])
def test_an_image_in_use_elsewhere_is_spared_and_blocks_nothing(world, holder):
    used, new = world.task(SIZE), world.task(SIZE)
    image = trial(world.supply(), used)
    if holder == "run":
        world.stack.enter_context(world.supply().use(used))
    else:
        world.container(image)
    assert trial(world.supply(disk_budget=150_000), new)
    eventually(lambda: any("still counts against the disk budget" in line for line in world.said))
    assert world.engine.image_id(used.image) == image


def test_trials_out_of_order_cost_a_pull_but_never_hang(world, monkeypatch):
    monkeypatch.setattr(budget, "_GRACE_SECONDS", 0.1)
    first, second, supply = world.task(SIZE), world.task(SIZE), world.supply(disk_budget=150_000)
    supply.expect([first, second, first])
    for task in (first, second, first):
        assert trial(supply, task) == world.ids[task.instance_id]
    assert pulls(world) == 3


def test_an_image_larger_than_the_budget_comes_alone_with_a_warning(world):
    tasks, supply = [world.task(SIZE), world.task(SIZE)], world.supply(disk_budget=20_000)
    supply.expect(tasks)
    for task in tasks:
        with supply.use(task):
            assert sum(map(world.has, tasks)) == 1
        supply.done(task)
    assert sum("more than the disk budget" in line for line in world.said) == 1


@on_both
@pytest.mark.parametrize("own_parent", [False, True])
def test_a_warm_layer_counts_and_goes_with_its_parent_if_that_is_ours(world, own_parent):
    task = world.task(SIZE)
    if own_parent:
        world.pull_by_hand(task)
    supply = world.supply(disk_budget=150_000)
    supply.expect([task])
    with supply.use(task) as image:
        warm = world.derive(image, f"{WARM_LABEL}={image}", 2 * SIZE)
        supply.adopt(task, warm)
        assert world.engine.image_id(warm)
    supply.done(task)
    assert not world.engine.image_id(warm)
    assert world.has(task) == own_parent
