"""YAML as users write it."""

from typing import Any, NamedTuple

import yaml

MAX_DEPTH = 100
MAX_REPEATED = 2**24
"""What all the aliases of a file may stand for, in characters. Each value counts for `_VALUE_SIZE` more."""
_VALUE_SIZE = 64
_MAX_DIGITS = 100
_TAG = "tag:yaml.org,2002:"


class _Extent(NamedTuple):
    """Of a value, with its aliases written out."""

    size: int
    depth: int


class Loader(yaml.SafeLoader):
    """A safe loader whose faults are all YAML errors with a line.

    Aliases and merge keys cannot multiply a small file without bound, and a second `thresholds:` does not silently
    replace the first.
    """

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._extents: dict[yaml.Node, _Extent] = {}
        self._depth = 0
        self._repeated = 0

    def fetch_more_tokens(self) -> None:
        try:
            super().fetch_more_tokens()
        except (ValueError, OverflowError) as error:
            mark = self.get_mark()
            raise yaml.MarkedYAMLError(problem="an escape or a version is out of range", problem_mark=mark) from error

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        if self._depth > MAX_DEPTH:
            raise _fault(f"nested too deeply: the limit is {MAX_DEPTH} levels", event)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        assert node
        if isinstance(event, yaml.AliasEvent):
            self._count_alias(node, event)
        else:
            _refuse_repeated_keys(node)
            self._extents[node] = self._measure(node)
        return node

    def _count_alias(self, node: yaml.Node, alias: yaml.AliasEvent) -> None:
        if node not in self._extents:
            raise _fault("an alias stands inside the value that it names", alias)
        if self._depth + self._extents[node].depth > MAX_DEPTH:
            raise _fault(f"nested too deeply through its aliases: the limit is {MAX_DEPTH} levels", alias)
        self._repeated += self._extents[node].size
        if self._repeated > MAX_REPEATED:
            limit = f"{MAX_REPEATED // _VALUE_SIZE:,} values or {MAX_REPEATED:,} characters"
            raise _fault(f"its aliases repeat more than the limit of {limit}", alias)

    def _measure(self, node: yaml.Node) -> _Extent:
        if isinstance(node, yaml.ScalarNode):
            return _Extent(_VALUE_SIZE + len(node.value), 0)
        children = node.value
        if isinstance(node, yaml.MappingNode):
            children = [child for pair in node.value for child in pair]
        size = sum(self._extents[child].size for child in children)
        depth = max((self._extents[child].depth for child in children), default=0)
        return _Extent(_VALUE_SIZE + size, depth + 1)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        # YAML reads 1:1:1:... in base 60, in quadratic time.
        if node.tag in (f"{_TAG}int", f"{_TAG}float") and len(node.value) > _MAX_DIGITS:
            raise _fault(f"a number has more than {_MAX_DIGITS} digits", node)
        try:
            return super().construct_object(node, deep)
        except (LookupError, AttributeError, ValueError) as error:
            raise _fault(f"not a valid {node.tag}", node) from error


class TextLoader(Loader):
    """Numbers and dates stay text: to YAML, version 3.10 is the number 3.1, and a commit may look like a number too."""

    yaml_constructors = yaml.SafeLoader.yaml_constructors | {
        f"{_TAG}{kind}": yaml.SafeLoader.construct_yaml_str for kind in ("int", "float", "timestamp")
    }


def _refuse_repeated_keys(node: yaml.Node) -> None:
    if not isinstance(node, yaml.MappingNode):
        return
    seen = set()
    for key, _ in node.value:
        if isinstance(key, yaml.ScalarNode):
            if key.value in seen:
                raise _fault(f"the key {key.value[:200]!r} is given twice", key)
            seen.add(key.value)


def _fault(problem: str, place: Any) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=place.start_mark)
