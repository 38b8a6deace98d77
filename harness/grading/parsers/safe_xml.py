"""XML that untrusted code wrote."""

from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from harness.grading.parsers.patterns import remove

# XML forbids control characters, raw or escaped, yet runners copy them from a failure's message.
_FORBIDDEN = r"[\x00-\x08\x0b-\x1f\x{fffe}\x{ffff}]|&#(?:x0*(?i:[0-8bcef]|1[0-9a-f])|0*(?:[0-8]|1[124-9]|2\d|3[01]));"


def parse_xml(xml: str) -> Element:
    """One document, or several joined, under a root of ours and without their text. Broken XML gives a bare root."""
    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    # Inside a root a DOCTYPE is an error, so no entity can make a small file grow.
    documents = remove(_FORBIDDEN, xml).replace("<?xml", "<?was-xml")
    try:
        parser.Parse(f"<documents>{documents}</documents>", True)
    except expat.ExpatError:
        return Element("documents")
    return builder.close()
