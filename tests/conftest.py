import logging
import os
import shutil
import subprocess
from contextlib import ExitStack

import pytest
from hypothesis import settings

from harness import redaction
from harness.errors import InfraError
from harness.logs import sending_to
from harness.sandbox.apptainer.images.folder import store_folder
from harness.sandbox.registry import connect
from tests.engines import connected
from tests.support import HARNESS, build_settings, shared

pytest_plugins = ["tests.skips"]
# pytest would take a stored test_output.txt for a doctest.
collect_ignore = ["fixtures"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        # As Docker's images do, Apptainer's outlast the tests.
        patch.setenv("HARNESS_APPTAINER_DIR", str(store_folder()))
        patch.setenv("HARNESS_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def own_secrets(monkeypatch):
    """A secret stays known for the life of a process, which here would be into the next test."""
    monkeypatch.setattr(redaction, "_hidden", {})


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="session")
def engine():
    with ExitStack() as stack:
        try:
            found = stack.enter_context(connect())
        except InfraError as error:
            pytest.skip(f"needs a container engine: {error}")
        yield found


@pytest.fixture(scope="session")
def replica(engine):
    """The smoke tasks of the replica, by id."""
    from harness.tasks.sets import load_set

    tasks = load_set(str(shared("replica/smoke.jsonl"))).by_id
    if not all(engine.image_id(task.image) for task in tasks.values()):
        pytest.skip("needs the replica's images: see ../shared/replica/README.md")
    return tasks


@pytest.fixture(scope="session")
def demo(engine):
    """The demo set, with each task's image built and named in `task.image`."""
    from harness.tasks.formats.demo import load_demo
    from harness.tasks.task import TaskSet

    tasks = load_demo().tasks
    built = (task.model_copy(update={"image": engine.images.build(task, build_settings())}) for task in tasks)
    return TaskSet("demo", tuple(built))


@pytest.fixture(scope="session")
def base_image(engine):
    """A small image with bash, git, patch, Python and pytest: the demo's environment."""
    from tests.base_image import build_base_image

    return build_base_image(engine)


@pytest.fixture(scope="session")
def sums(engine, tmp_path_factory):
    """A task of a few lines, whose tests take no time."""
    from tests.projects import make_task

    return make_task(engine, tmp_path_factory.mktemp("sums"))


@pytest.fixture(scope="session")
def apptainer():
    with connected("apptainer") as backend:
        yield backend


@pytest.fixture(scope="session")
def sums_on_apptainer(apptainer, tmp_path_factory):
    from tests.projects import make_task, watched_task

    return watched_task(make_task(apptainer, tmp_path_factory.mktemp("sums")))


@pytest.fixture
def started():
    """Starts the real command in the background, and kills it at the end of the test."""
    processes = []

    def start(*args, env=None):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        # A shell's background job ignores SIGINT, and would pass that on.
        command = ["env", "--default-signal=INT", *HARNESS, *map(str, args)]
        processes.append(subprocess.Popen(command, env=os.environ | (env or {}), **pipes))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


@pytest.fixture
def said():
    """What the package tells the user while the test runs."""
    messages = []
    with sending_to(lambda record: messages.append(record.getMessage()) if record.levelno >= logging.INFO else None):
        yield messages
