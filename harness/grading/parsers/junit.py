"""JUnit XML, which nearly every test runner can write."""

from xml.etree.ElementTree import Element

from harness.grading.parsers.outcome import Outcome, Results
from harness.grading.parsers.safe_xml import parse_xml


def parse_junit(xml: bytes) -> Results:
    """Each test case as `classname::name`. A report that is broken or cut short yields nothing."""
    cases = parse_xml(xml.decode(errors="replace")).iter("testcase")
    results = [(_id(case), _outcome(case)) for case in cases if case.get("name")]
    # Some runners give two tests one id. Failures go last, so that a pass cannot hide one.
    yield from sorted(results, key=lambda result: result[1] in (Outcome.FAILED, Outcome.ERROR))


def _id(case: Element) -> str:
    return "::".join(filter(None, [case.get("classname"), case.get("name")]))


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
