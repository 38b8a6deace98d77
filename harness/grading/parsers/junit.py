"""JUnit XML, which nearly every test runner can write."""

from harness.grading.parsers.outcome import Outcome, Results
from harness.grading.parsers.safe_xml import Element, parse_xml


def parse_junit(xml: bytes) -> Results:
    """Each test case as `classname::name`. A report that is broken or cut short yields nothing."""
    root = parse_xml(xml)
    for case in root.iter("testcase") if root is not None else ():
        if name := case.get("name"):
            owner = case.get("classname")
            yield f"{owner}::{name}" if owner else name, _outcome(case)


def _outcome(case: Element) -> Outcome:
    if case.find("failure") is not None:
        return Outcome.FAILED
    if case.find("error") is not None:
        return Outcome.ERROR
    if (skipped := case.find("skipped")) is not None:
        return Outcome.XFAIL if skipped.get("type") == "pytest.xfail" else Outcome.SKIPPED
    # GoogleTest and CTest mark some cases with an attribute alone.
    status = case.get("status", "").lower()
    if status in ("notrun", "disabled", "skipped"):
        return Outcome.SKIPPED
    return Outcome.FAILED if status in ("fail", "failed") else Outcome.PASSED
