"""Writes JUnit XML, for a gate and for a run."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from harness.files import printable

_NOT_XML = {0xFFFE: "\\ufffe", 0xFFFF: "\\uffff"}


def add(parent: Element, tag: str, text: str = "", **attributes: str) -> Element:
    """Adds a child, and returns it."""
    child = SubElement(parent, tag, attributes)
    child.text = text
    return child


def add_totals(element: Element, **more: str) -> None:
    """Counts the cases below an element into its attributes, and adds `more` after them."""
    tags = {"tests": "testcase", "failures": "failure", "errors": "error"}
    element.attrib |= {name: str(len(list(element.iter(tag)))) for name, tag in tags.items()} | more


def as_xml(root: Element, *, ascii_only: bool = False) -> str:
    """The document, with the characters that XML cannot hold spelled out."""
    for element in root.iter():
        element.text = _legal(element.text or "")
        element.attrib = {name: _legal(value) for name, value in element.items()}
    indent(root)
    if ascii_only:
        return str(tostring(root, encoding="us-ascii", xml_declaration=True), "ascii") + "\n"
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _legal(text: str) -> str:
    return text if text.isprintable() else printable(text).translate(_NOT_XML)
