"""Grades the same patches on Docker and on Apptainer, in turns, and compares verdicts and times.

python -m benchmarks.engines SET PREDICTIONS... [--rounds 5] [--image-template NAME]

Each round takes its share of the tasks, with no cache and no warm layers. Docker must have the images, and the template
says where Apptainer pulls them from, which is not timed. It exits 1 if a verdict differs.
"""

import argparse
import os
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.measure import measure
from harness import api
from harness.sandbox.apptainer.images.folder import store_folder

TARGET = 1.3


def grade(engine: str, folder: Path, flags: list[str]) -> tuple[float, dict[tuple, tuple]]:
    os.environ.update(HARNESS_ENGINE=engine, HARNESS_CACHE=str(folder / "cache"))
    seconds = measure("eval", *flags, "--no-cache", "--no-warm", "--out", folder / "run").wall
    rows = api.load_run(folder / "run").trials
    return seconds, {(row.arm, row.instance_id): (row.status, row.leaderboard_resolved, row.proved) for row in rows}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("set")
    parser.add_argument("predictions", nargs="+")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--image-template")
    asked = parser.parse_args()
    os.environ["HARNESS_APPTAINER_DIR"] = str(store_folder())
    own = {"docker": [], "apptainer": ["--image-template", asked.image_template] if asked.image_template else []}
    os.environ["HARNESS_ENGINE"] = "apptainer"
    measure("images", "pull", "--set", asked.set, *own["apptainer"])

    ids, ratios, trials, different = list(api.load_set(asked.set).by_id), [], 0, []
    print("round  Docker s  Apptainer s  ratio")
    for number in range(asked.rounds):
        flags = ["--set", asked.set, "--ids", ",".join(ids[number :: asked.rounds])]
        flags += [word for file in asked.predictions for word in ("--predictions", file)]
        seconds, verdicts = {}, {}
        for engine in sorted(own, reverse=bool(number % 2)):
            with tempfile.TemporaryDirectory() as scratch:
                seconds[engine], verdicts[engine] = grade(engine, Path(scratch), flags + own[engine])
        trials += len(verdicts["docker"])
        different += sorted(verdicts["apptainer"].items() - verdicts["docker"].items())
        ratios.append(seconds["apptainer"] / seconds["docker"])
        print(f"{number + 1:5}  {seconds['docker']:8.1f}  {seconds['apptainer']:11.1f}  {ratios[-1]:5.2f}", flush=True)
    print(f"Apptainer takes {median(ratios):.2f} of Docker's time (the median; the aim is at most {TARGET}).")
    print(f"{len(different)} of {trials} verdicts differ.", *different, sep="\n")
    raise SystemExit(bool(different))


if __name__ == "__main__":
    main()
