"""How often real patches have a serious finding, look special-cased, need a second run, or repeat the gold patch.

Usage: python -m benchmarks.findings DATA [--list]
DATA holds sets/{verified,lite,multilingual}.parquet and predictions/.
A file's verdicts lie beside it as NAME.verdicts.json.
"""

import argparse
import json
from collections import Counter
from pathlib import Path

from harness.errors import InputError
from harness.grading.integrity.findings import findings
from harness.grading.integrity.gold_copies import count_copies, gold_copy_warning
from harness.grading.integrity.machinery import files_to_restore
from harness.tar import File
from harness.tasks.patch import file_diffs
from harness.tasks.predictions import load_predictions
from harness.tasks.sets import load_set
from harness.tasks.task import Task

_PATCHES, _SERIOUS, _SPECIAL = "patches", "a serious finding", "special_cases_tests"
_PUT_BACK, _ONLY_SETTINGS = "tests or hooks put back", "only settings put back, at most"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--list", action="store_true", help="print each finding that is counted")
    options = parser.parse_args()
    sets = {
        name: load_set(str(options.data / "sets" / f"{name}.parquet")) for name in ("verified", "lite", "multilingual")
    }
    every: Counter[str] = Counter()
    good: Counter[str] = Counter()
    for path in sorted((options.data / "predictions").iterdir()):
        tasks = sets.get(path.name.partition("-")[0])
        if not tasks or ".verdicts" in path.suffixes:
            continue
        try:
            submissions = load_predictions([str(path)], tasks)
        except InputError as error:
            print(f"{path.name}: not read: {error}")
            continue
        patches = {name: one.patch for file in submissions for name, one in file.predictions.items()}
        verdicts = path.with_suffix(".verdicts.json")
        resolved = {name for name, ok in json.loads(verdicts.read_text()).items() if ok} if verdicts.exists() else set()
        tried = [(tasks.by_id[name], patch) for name, patch in patches.items()]
        counts = {task.instance_id: _counted(task, patch, options.list) for task, patch in tried}
        every.update(kind for kinds in counts.values() for kind in kinds)
        good.update(kind for name in resolved for kind in counts[name])
        copies, compared = count_copies(tasks.by_id, patches)
        warns = "a" if gold_copy_warning(tasks.by_id, patches) else "no"
        print(f"{path.name}: {copies} of {compared} repeat gold; {warns} warning")
    golds = {task.instance_id: task for tasks in sets.values() for task in tasks.tasks}.values()
    as_models = ((task.model_copy(update={"patch": ""}), task.gold) for task in golds)
    gold = Counter(kind for task, patch in as_models for kind in _counted(task, patch, options.list))
    print(f"{'':34}{'all':>8}{'resolved':>10}{'gold, as if it were a model':>30}")
    for kind in (_PATCHES, _SERIOUS, _SPECIAL, _PUT_BACK, _ONLY_SETTINGS):
        print(f"{kind:34}{every[kind]:8,}{good[kind]:10,}{gold[kind]:30,}")


def _counted(task: Task, patch: bytes, listing: bool) -> set[str]:
    found = [finding for finding in findings(task, patch) if finding.serious or finding.kind == _SPECIAL]
    for finding in found if listing else ():
        print(f"  {task.instance_id} {finding.kind} {finding.path}: {finding.detail}")
    kinds = {_PATCHES, *(_SERIOUS if finding.serious else _SPECIAL for finding in found)}
    undone = _put_back(task, patch)
    if undone:
        kinds.add(
            _ONLY_SETTINGS if all(path.endswith((".ini", ".toml", ".cfg", ".json")) for path in undone) else _PUT_BACK
        )
    return kinds


def _put_back(task: Task, patch: bytes) -> list[str]:
    """An estimate: the hunks stand in for the files. An image may have a change to its settings already."""
    before, after = {}, {}
    for path, diff in file_diffs(patch).items():
        if not diff.new:
            before[path] = File("\n".join(diff.lines("- ")).encode())
        after[path] = File("\n".join(diff.lines("+ ")).encode())
    return list(files_to_restore(task, patch, before, after))


if __name__ == "__main__":
    main()
