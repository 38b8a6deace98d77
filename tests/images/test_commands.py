import json
import os
import signal
import threading

import pytest

from benchmarks.harbor_shapes import Shape, write_task
from harness.errors import InputError
from harness.images.names import verifier_image
from harness.images.settings import Pin, read_lock, write_lock
from harness.sandbox.docker.builds.commit import BUILT_LABEL
from harness.sandbox.docker.ownership import TOOLS_LABEL
from harness.sandbox.docker.warm_layers import WARM_LABEL
from harness.tasks.sets import load_any_set
from tests.engines import KINDS, eventually
from tests.support import harness

on_both = pytest.mark.parametrize("world", KINDS, indirect=True)


def test_pull_takes_a_mirror_and_reports_what_failed(world):
    there, missing = world.task(prefix="hub/team/"), world.task(pushed=False)
    tasks = [task.model_copy(update={"image": f"team/{task.instance_id}:latest"}) for task in (there, missing)]
    done = world.run("pull", "--set", world.set_file(*tasks), "--registry-mirror", f"{world.registry.host}/hub")
    assert (done.returncode, done.stdout) == (3, "Images here: 1 of 2\n")
    assert world.has(there) and f"could not pull {world.registry.host}/hub/team/{missing.instance_id}" in done.stderr


def test_pull_takes_a_template_and_stops_at_the_budget(world):
    tasks = [world.task(100_000).model_copy(update={"image": f"{world.registry.host}/unused"}) for _ in range(3)]
    template = world.registry.host + "/{instance_id}"
    done = world.run("pull", "--set", world.set_file(*tasks), "--image-template", template, "--disk-budget", "250 kB")
    assert done.returncode == 0 and "2 of 3" in done.stdout and "disk budget is full: 1" in done.stdout
    assert [world.has(task) for task in tasks] == [True, True, False]


@on_both
def test_a_lock_outlasts_a_moved_tag(world):
    here, remote = tasks = [world.task(), world.task()]
    world.pull_by_hand(here)
    world.push(here.instance_id)
    assert world.run("lock", "--set", world.set_file(*tasks)).returncode == 0
    lock = world.folder / "images.lock.json"
    pins = json.loads(lock.read_text())["images"]
    assert [pins[task.image]["digest"] for task in tasks] == [world.digests[task.instance_id] for task in tasks]
    assert not world.has(remote)
    world.push(remote.instance_id)
    world.engine.api.remove_image(here.image)
    for task in tasks:
        with world.supply(lock=lock).use(task) as image:
            assert image == world.ids[task.instance_id]


def test_a_separate_verifiers_image_is_locked_and_pruned_with_its_task(world):
    own, tests = world.task(), world.task()
    table = f'[verifier]\nenvironment_mode = "separate"\n[verifier.environment]\ndocker_image = "{tests.image}"'
    folder = write_task(world.folder / own.instance_id, Shape("true", toml=table), "unused/image")
    (task,), template = load_any_set(str(folder)).tasks, world.registry.host + "/{instance_id}:latest"
    assert world.run("lock", "--set", folder, "--image-template", template).returncode == 0
    lock = world.folder / "images.lock.json"
    assert read_lock(lock) == {one.image: Pin(digest=world.digests[one.instance_id]) for one in (own, tests)}

    world.push(tests.instance_id)
    supply = world.supply(lock=lock, template=template)
    assert supply.for_verifier(verifier_image(task)) == world.ids[tests.instance_id]
    assert world.run("prune", "--set", folder, "--image-lock", lock, "--image-template", template).returncode == 0
    assert not world.has(tests)

    write_lock(lock, {own.image: read_lock(lock)[own.image]})
    with pytest.raises(InputError, match=f"does not pin {tests.image}"):
        world.supply(lock=lock, template=template).expect([task])


def test_a_lock_that_fails_loses_nothing(world):
    (world.folder / "notes").write_text("mine")
    tasks = world.set_file(world.task(), world.task(pushed=False))
    assert world.run("lock", "--set", tasks, "--out", "notes").returncode == 2
    assert world.run("lock", "--set", tasks).returncode == 3
    assert (world.folder / "notes").read_text() == "mine" and not (world.folder / "images.lock.json").exists()


def test_a_lock_costs_no_pull_and_goes_on_from_where_it_was_refused(world, hub):
    *first, late = tasks = [*(world.task() for _ in range(5)), world.task(pushed=False)]
    line, lock = ("lock", "--set", world.set_file(*tasks)), world.folder / "images.lock.json"
    refused = world.run(*line)
    assert refused.returncode == 3 and "1 of 6 images could not be pinned" in refused.stderr and not lock.exists()
    with pytest.raises(InputError, match="does not pin"):
        world.supply(lock=world.folder / "images.lock.json.partial").expect(tasks)

    hub.pulls.clear()
    world.push(first[0].instance_id)
    world.digests[late.instance_id] = world.push(late.instance_id)[1]
    assert "5 of 6 images are pinned" in world.run(*line).stderr
    assert read_lock(lock) == {task.image: Pin(digest=world.digests[task.instance_id]) for task in tasks}
    assert not hub.pulls and not list(world.folder.glob("*.partial"))


def test_a_partial_lock_of_another_day_is_not_used(world):
    task, partial = world.task(), world.folder / "images.lock.json.partial"
    write_lock(partial, {task.image: Pin(digest="sha256:" + "0" * 64)})
    os.utime(partial, (0, 0))
    world.run("lock", "--set", world.set_file(task))
    assert read_lock(partial.with_suffix("")) == {task.image: Pin(digest=world.digests[task.instance_id])}


def test_a_lock_that_is_stopped_keeps_what_it_got_and_spares_the_last_whole_one(world, started):
    here, stalled = world.task(), world.task(pushed=False)
    lock, gate = world.folder / "lock", threading.Event()
    world.stack.callback(gate.set)
    world.break_next(stalled, [gate])
    write_lock(lock, whole := {task.image: Pin(digest="sha256:" + "0" * 64) for task in (here, stalled)})
    process = started("images", "lock", "--set", world.set_file(here, stalled), "--out", lock, "--pull-workers", 1)
    eventually(lambda: world.requests(stalled))
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 130
    assert read_lock(lock) == whole and list(read_lock(world.folder / "lock.partial")) == [here.image]


def test_prune_of_a_set_spares_the_users_images_and_those_in_use(world):
    pulled, used, own, other = (world.task() for _ in range(4))
    world.pull_by_hand(own)
    supply = world.supply()
    supply.expect([pulled, used, other])
    supply.fetch_expected()
    world.container(used.image)
    warm = world.derive(own.image, f"{WARM_LABEL}={world.ids[own.instance_id]}")
    done = world.run("prune", "--set", world.set_file(pulled, used, own))
    assert done.stdout.endswith("Images removed: 2. Kept: 1\n"), done.stdout + done.stderr
    assert [world.has(task) for task in (pulled, used, own, other)] == [False, True, True, True]
    assert not world.engine.image_id(warm)


@pytest.mark.parametrize("world", ["podman"], indirect=True)
def test_prune_removes_all_that_was_pulled_built_or_warmed(world):
    pulled, own = world.task(), world.task()
    world.pull_by_hand(own)
    with world.supply().use(pulled) as image:
        warm = world.derive(image, f"{WARM_LABEL}={image}")
    base = world.derive(own.image, f"{BUILT_LABEL}=1", repository="swe-harness/base")
    built = world.derive(base, f"{BUILT_LABEL}=1", repository="swe-harness/task")
    inherited = world.derive(own.image, f"{BUILT_LABEL}=1", repository="mine/on-top")
    ours, theirs = [pulled.image, warm, base, built], [own.image, inherited]
    world.engine.api.create_volume("half-made", labels={TOOLS_LABEL: "key"})
    world.engine.api.create_volume("the-users")
    assert world.run("prune", "--dry-run").stdout.endswith("Images to remove: 5\n")
    assert all(map(world.engine.image_id, ours))
    assert world.run("prune").stdout.endswith("Images removed: 5\n")
    assert [volume["Name"] for volume in world.engine.api.volumes()["Volumes"]] == ["the-users"]
    assert not any(map(world.engine.image_id, ours)) and all(map(world.engine.image_id, theirs))


def test_build_finds_the_demos_images(demo):
    done = harness("images", "build", "--set", "demo")
    assert (done.returncode, done.stdout) == (0, f"Images here: {len(demo.tasks)} of {len(demo.tasks)}\n")


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["pull", "--set", "demo"], "use `harness images build`"),
        (["pull", "--set", "demo", "--disk-budget", "60"], "--disk-budget: give a size with its unit"),
        (["prune", "--ids", "a", "--dry-run"], "--ids needs --set"),
    ],
)
def test_bad_usage_is_named(args, cause):
    done = harness("images", *args)
    assert done.returncode == 2 and cause in done.stderr
