"""YAML as users write it."""

from collections import Counter
from typing import Any

import yaml


class Loader(yaml.SafeLoader):
    """Its faults are YAML errors with a line, and a second `thresholds:` does not silently replace the first."""

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (LookupError, AttributeError, ValueError) as error:
            raise yaml.MarkedYAMLError(problem=f"not a valid {node.tag}", problem_mark=node.start_mark) from error

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        if isinstance(node, yaml.MappingNode):
            keys = Counter(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode))
            if repeated := [key for key, times in keys.items() if times > 1]:
                raise yaml.MarkedYAMLError(
                    problem=f"the key {repeated[0]!r} is given twice", problem_mark=node.start_mark
                )
        return super().construct_mapping(node, deep)
