"""JUnit XML, which nearly every test runner can write."""

from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from harness.grading.parsers.outcome import FAILING, Outcome, Results
from harness.grading.parsers.patterns import remove

# XML forbids control characters, raw or escaped, yet runners copy them from a failure's message.
_FORBIDDEN = r"[\x00-\x08\x0b-\x1f\x{fffe}\x{ffff}]|&#(?:x0*(?i:[0-8bcef]|1[0-9a-f])|0*(?:[0-8]|1[124-9]|2\d|3[01]));"


def parse_xml(xml: str) -> Element:
    """Parses untrusted documents, one or several, under one root and without text. Broken XML gives a bare root."""
    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    # Inside a root a DOCTYPE is an error, so no entity can make a small file grow.
    documents = remove(_FORBIDDEN, xml).replace("<?xml", "<?was-xml")
    try:
        parser.Parse(f"<documents>{documents}</documents>", True)
    except expat.ExpatError:
        return Element("documents")
    return builder.close()


def parse_junit(xml: bytes) -> Results:
    """Each test case as `classname::name`. A report that is broken or cut short yields nothing."""
    cases = parse_xml(xml.decode(errors="replace")).iter("testcase")
    results = [(_id(case), _outcome(case)) for case in cases if case.get("name")]
    # Some runners give two tests one id. Failures go last, so that a pass cannot hide one.
    yield from sorted(results, key=lambda result: result[1] in FAILING)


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
