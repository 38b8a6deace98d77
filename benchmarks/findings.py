"""How often real patches have a serious finding, or repeat the gold patch.

Usage: python -m benchmarks.findings DATA [--list]
DATA holds sets/{verified,lite}.parquet and predictions/. A file's verdicts lie beside it as NAME.verdicts.json.
"""

import argparse
import json
from collections import Counter
from pathlib import Path

from harness.errors import InputError
from harness.grading.integrity.findings import findings
from harness.grading.integrity.gold_copies import count_copies, gold_copy_warning
from harness.tasks.predictions import load_predictions
from harness.tasks.sets import load_set


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--list", action="store_true", help="print each serious finding")
    options = parser.parse_args()
    sets = {name: load_set(str(options.data / "sets" / f"{name}.parquet")) for name in ("verified", "lite")}
    total: Counter[str] = Counter()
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
        serious = {
            name: [f for f in findings(tasks.by_id[name], patch) if f.serious] for name, patch in patches.items()
        }
        flagged = {name for name, found in serious.items() if found}
        copies, tried = count_copies(tasks.by_id, patches)
        total.update(resolved=len(resolved), flagged=len(flagged & resolved))
        print(
            f"{path.name}: a serious finding in {len(flagged)} of {len(patches)} patches, "
            f"{len(flagged & resolved)} of {len(resolved)} known to resolve; {copies} of {tried} repeat gold; "
            f"{'a' if gold_copy_warning(tasks.by_id, patches) else 'no'} warning"
        )
        for name in sorted(flagged) if options.list else ():
            for finding in serious[name]:
                print(f"  {name} resolved={name in resolved} {finding.kind} {finding.path}: {finding.detail}")
    share = total["flagged"] / max(1, total["resolved"])
    print(f"Resolved patches with a serious finding: {total['flagged']} of {total['resolved']} ({share:.2%})")


if __name__ == "__main__":
    main()
