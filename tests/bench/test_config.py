import pytest

from harness.bench.config import load_bench_config
from tests.analysis.made_up import save_json


@pytest.mark.parametrize(
    ("stated", "flags", "expected"),
    [
        (None, {"confirm": True}, True),
        (True, {"ids": ["a"]}, None),
        (False, {"ids": ["a"]}, False),
        (None, {"ids": ["a"], "confirm": True}, None),
    ],
)
def test_confirm_needs_a_reference_and_some_ids_never_do(tmp_path, stated, flags, expected):
    file = save_json(tmp_path / "config.json", {"fail_on_regression": stated})
    assert load_bench_config(file, **flags).fail_on_regression is expected
