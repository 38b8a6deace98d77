from xml.sax.saxutils import quoteattr

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.grading.parsers.junit import parse_junit

REPORT = '<?xml version="1.0"?>\n<testsuite>\n<testcase classname="c" name="é">{}</testcase>\n</testsuite>\n'
CHILDREN = {
    "": "PASSED",
    "<system-out>FAILED</system-out>": "PASSED",
    "<flakyFailure/>": "PASSED",
    "<failure/>": "FAILED",
    "<skipped/><failure/>": "FAILED",
    "<error/>": "ERROR",
    "<skipped/>": "SKIPPED",
    '<skipped type="pytest.xfail"/>': "XFAIL",
}


def read(xml):
    return dict(parse_junit(xml.encode()))


@given(
    st.dictionaries(st.text(st.characters(categories=["L", "P", "S", "Zs"]), min_size=1), st.sampled_from([*CHILDREN]))
)
def test_names_and_outcomes_come_back(cases):
    xml = "".join(f"<testcase name={quoteattr(name)}>{child}</testcase>" for name, child in cases.items())
    assert read(f"<testsuites><testsuite>{xml}</testsuite></testsuites>") == {
        name: CHILDREN[child] for name, child in cases.items()
    }


@pytest.mark.parametrize(
    "xml",
    [
        "\ufeff" + REPORT,
        "\n\n" + REPORT.replace("\n", "\r\n"),
        REPORT.replace("<testsuite>", '<testsuite xmlns="urn:junit" xsi:type="a">'),
        REPORT.replace("{}", "<system-out>\x1b[31m &#x1B; &#27; &#0; \x00 <![CDATA[<?xml \x08]]></system-out>"),
    ],
)
def test_an_untidy_report_reads_as_a_clean_one(xml):
    assert read(xml.format("")) == {"c::é": "PASSED"}


def test_bytes_that_are_not_utf8_cost_no_results():
    assert dict(parse_junit(b'<testcase name="a"><failure>\xff</failure></testcase>')) == {"a": "FAILED"}


def test_a_pass_does_not_hide_a_failure_with_the_same_id():
    assert read(REPORT.format("<failure/>") + REPORT.format("")) == {"c::é": "FAILED"}


def test_a_report_cut_inside_a_test_passes_nothing():
    assert read(REPORT.partition("{}")[0]) == {}


@pytest.mark.parametrize("declaration", ['<!ENTITY e "text">', '<!ENTITY e SYSTEM "other.xml">'])
def test_entities_are_never_expanded(declaration):
    assert read(f'<!DOCTYPE a [{declaration}]><a><testcase name="a">&e;</testcase></a>') == {}


def test_deep_nesting_needs_no_recursion():
    assert read("<a>" * 50_000 + '<testcase name="a"/>' + "</a>" * 50_000) == {"a": "PASSED"}
