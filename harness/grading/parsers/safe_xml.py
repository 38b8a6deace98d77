"""XML that untrusted code wrote."""

from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

__all__ = ["Element", "parse_xml"]

MAX_DEPTH = 100


def parse_xml(xml: bytes | str) -> Element | None:
    """The elements and attributes, without text. None if it is broken, nests too deep or has declarations."""
    builder, depth = TreeBuilder(), 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        depth += 1
        if depth > MAX_DEPTH:
            raise ValueError("nested too deep")
        builder.start(tag, attributes)

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag)

    def doctype(_name: str, _system: str | None, _public: str | None, has_declarations: int) -> None:
        # Entities and default attributes both let a small file grow without bound.
        if has_declarations:
            raise ValueError("has declarations")

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler, parser.StartDoctypeDeclHandler = start, end, doctype
    try:
        parser.Parse(xml, True)
    except (expat.ExpatError, ValueError, LookupError):  # the last two also stand for an unknown encoding
        return None
    return builder.close()
