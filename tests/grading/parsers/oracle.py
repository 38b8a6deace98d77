"""swebench's parsers, as the reference for ours."""

from io import StringIO
from types import SimpleNamespace

from swebench.harness.log_parsers import PARSER_REGISTRY

from harness.grading.parsers.outcome import Outcome
from harness.grading.parsers.registry import get_parser


def ours(name, log):
    return dict(get_parser(name)(log))


def official(name, log, instance_id=""):
    log = StringIO(log, newline=None).read()  # as its harness reads the file
    return PARSER_REGISTRY["parse_log_" + name.removeprefix("parse_log_")](
        log, SimpleNamespace(instance_id=instance_id)
    )


def assert_agree(name, log, instance_id=""):
    """On every id, except where the reference took a word such as `ERROR:` for an outcome."""
    expected = official(name, log, instance_id)
    noise = {test for test, word in expected.items() if word not in Outcome.__members__}
    found = ours(name, log)
    assert {test: found[test] for test in found.keys() - noise} == {
        test: expected[test] for test in expected.keys() - noise
    }
    return found, expected
