import ast
from collections import Counter
from pathlib import Path

import harness


def test_no_class_name_is_used_twice():
    trees = (ast.parse(file.read_bytes()) for file in Path(harness.__file__).parent.rglob("*.py"))
    names = Counter(node.name for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    assert [name for name, times in names.items() if times > 1] == []
