from harness.sandbox.settings import Limits


def test_limits_that_were_stored_with_no_disk_still_load():
    assert Limits.model_validate({"cpus": 2.0, "memory_mb": 512}).disk_mb == 20 * 1024
