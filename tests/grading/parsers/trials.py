"""A task and its evidence, from little more than a log."""

from harness.grading.evidence import Evidence, Facts, join_log
from harness.tasks.task import Task


def task(fix=("f",), hold=("p",), parser="pytest", **fields):
    reads = {"junit_xml": "junit.xml"} if parser == "junit" else {"log_parser": parser}
    known = {"instance_id": "t", "base_commit": "0", "eval_script": ""} | reads | fields
    return Task(**known, fail_to_pass=tuple(fix), pass_to_pass=tuple(hold))


def evidence(output, before=b"", exit_code=0, junit=False, **facts):
    log, span = join_log(before, output.encode(), exit_code)
    return Evidence(Facts(exit_code=exit_code, tests=span, **facts), log, output.encode() if junit else None)
