import pytest

from harness.runs.driver import Driver
from harness.runs.pools.pool import open_pool
from harness.runs.settings import RunSettings
from harness.runs.trial import PatchTrial
from harness.tasks.predictions import Prediction
from tests.engines import eventually
from tests.projects import sums_patch

ENDLESS = sums_patch("import time\ntime.sleep(10_000)\n")


def trial(task, name, patch):
    return PatchTrial(task, "arm", 1, name, "conditions", False, Prediction(patch.encode()))


def test_trials_come_one_at_a_time_and_one_can_be_cancelled(sums):
    found = {}
    running, waiting = trial(sums, "running", ENDLESS), trial(sums, "waiting", ENDLESS)
    with (
        open_pool(RunSettings(), threads=1) as pool,
        Driver(pool, lambda trial, step: found.update({trial.folder: step.result})) as driver,
    ):
        driver.submit(trial(sums, "first", sums.patch))
        driver.wait()
        for one in (running, waiting, trial(sums, "last", sums.patch)):
            driver.submit(one)
        eventually(lambda: driver._open["running"].node)
        driver.cancel(waiting)
        driver.cancel(running)
        driver.wait()
    assert {name: result.row.resolved for name, result in found.items() if result} == {"first": True, "last": True}


def test_a_result_that_cannot_be_stored_stops_the_run(sums):
    def record(trial, step):
        raise OSError("no room")

    with open_pool(RunSettings()) as pool, Driver(pool, record) as driver:
        driver.submit(trial(sums, "only", sums.patch))
        with pytest.raises(OSError, match="no room"):
            driver.wait()
