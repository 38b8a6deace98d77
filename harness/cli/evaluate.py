"""The commands that make a run of graded patches: `eval`, `validate`, `regrade` and `merge`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from harness.cli import options
from harness.cli.options import chosen_set, exit_status, id_list, shard_numbers
from harness.cli.process import say
from harness.errors import InputError

if TYPE_CHECKING:
    from harness.runs.settings import RunSettings
    from harness.runs.store.run import Run
    from harness.workflows.validation.validate import Validation

_CAUSES_SHOWN = 3
_MUTANTS = 6


def eval_(
    spec: options.Set,
    predictions: Annotated[
        list[str],
        Option(
            metavar="FILE|gold",
            help="A predictions file, a folder, a pattern such as 's*.jsonl', or demo. May be repeated.",
        ),
    ],
    more: Annotated[
        list[str] | None, Argument(metavar="FILE", help="The other files that a shell made of that pattern.")
    ] = None,
    name: Annotated[
        list[str] | None,
        Option("--name", metavar="NAME", help="The arm's name: once for all --predictions, or once for each."),
    ] = None,
    choose_by: Annotated[
        list[str] | None,
        Option(metavar="COLUMN[:lowest]", help="Also score the sample with the highest value there. May be repeated."),
    ] = None,
    ids: options.Ids = None,
    repeat: Annotated[int, Option(metavar="N", min=1, help="Grade each patch this many times.")] = 1,
    workers: options.Workers = None,
    ray: options.Ray = None,
    fail_fast: Annotated[
        bool, Option("--fail-fast", help="Stop a trial at its first graded failure. Its credit is then unknown.")
    ] = False,
    cache: options.Cache = True,
    shard: options.Shard = None,
    out: options.ResumedRun = None,
    *,
    grading: options.Grading,
    images: options.Images,
) -> int:
    """Grade patches, each in a fresh container."""
    from harness.cli.progress import progress
    from harness.runs.settings import RunSettings
    from harness.tasks.predictions import load_predictions
    from harness.workflows.evaluate import evaluate

    sources = [_expanded(predictions, more)] if more else predictions
    settings = RunSettings(
        grading=grading.model_copy(update={"fail_fast": fail_fast}),
        images=images,
        workers=workers,
        repeat=repeat,
        cache=cache,
        ray=ray,
        shard=shard_numbers(shard),
        out=out,
    )
    with progress() as listener:
        whole = chosen_set(spec, None)
        submissions = load_predictions(sources, whole, name or (), choose_by or ())
        run = evaluate(whole.only(id_list(ids)), submissions, settings, listener)
    return _print_scores(run)


def _expanded(predictions: list[str], more: list[str]) -> list[str]:
    """The files of a pattern that the shell has expanded."""
    if not Path(more[0]).exists():
        raise InputError(f"unexpected argument {more[0]!r}. A list, such as that of --ids, is joined with commas")
    if len(predictions) > 1:
        raise InputError(f"it is not clear which --predictions {more[0]} goes with. Put each pattern in quotes")
    return [*predictions, *more]


def validate(
    spec: options.Set,
    ids: options.Ids = None,
    repeat: Annotated[int, Option(metavar="N", min=1, max=1000, help="Runs with and without the fix.")] = 3,
    config: Annotated[
        Path | None, Option(metavar="FILE", help="For an evals.json: the config that has its judge and image.")
    ] = None,
    night: Annotated[
        Path | None,
        Option(metavar="DIR", help="For an evals.json: work to grade again. Default: the last night."),
    ] = None,
    find_network: Annotated[
        bool, Option("--find-network", help="Try broken tasks with a network, and record the hosts they need.")
    ] = False,
    deep: Annotated[
        bool, Option("--deep", help="Also certify each task: strong tests, fair names, no leak, and proof.")
    ] = False,
    mutants: Annotated[
        int | None,
        Option(metavar="N", min=1, max=1000, help=f"With --deep: the most mutants of a task. Default: {_MUTANTS}."),
    ] = None,
    workers: options.Workers = None,
    ray: options.Ray = None,
    shard: options.Shard = None,
    out: options.ResumedRun = None,
    *,
    grading: options.Grading,
    images: options.Images,
) -> int:
    """Find a set's broken and flaky tasks.

    A task is valid if its gold patch resolves it, and it is unresolved with no patch. An eval is valid if no
    assertion holds with no work done, and each gets the same ruling every time. Exits 1 for any other,
    and with --deep for a task that fails a check of its certificate.
    """
    from harness.cli.progress import progress
    from harness.files import typed_path
    from harness.runs.settings import RunSettings
    from harness.tasks.formats import evals
    from harness.tasks.sets import record_network_needs
    from harness.workflows.validation import validate as workflow

    if find_network and grading.network == "never":
        raise InputError("--find-network cannot go with --network never")
    if mutants and not deep:
        raise InputError("--mutants is for --deep")
    if deep:
        mutants = mutants or _MUTANTS
    settings = RunSettings(
        grading=grading, images=images, workers=workers, repeat=repeat, ray=ray, shard=shard_numbers(shard), out=out
    )
    if evals.recognises(typed_path(spec)):
        if deep or find_network or shard:
            raise InputError("--deep, --find-network and --shard are not for an evals.json")
        return _validate_evals(spec, ids, config, night, settings)
    if config or night:
        raise InputError(f"--config and --night are for an evals.json, which {spec} is not")
    with progress() as listener:
        tasks = chosen_set(spec, ids)
        run, found = workflow.validate(tasks, settings, listener, find_network=find_network, mutants=mutants)
    if found.need_network:
        path = record_network_needs(spec, found.hosts)
        say(f"Need a network, now recorded in {path}: {', '.join(found.need_network)}")
    return _print_validation(run, found)


def _validate_evals(spec: str, ids: str | None, file: Path | None, night: Path | None, settings: "RunSettings") -> int:
    from harness.bench.workspace import latest_night
    from harness.cli.progress import progress
    from harness.runs.config import Config, load_config
    from harness.tasks.sets import load_any_set
    from harness.workflows.validation.validate_evals import stored_answers, validate_evals

    tasks, config = load_any_set(spec, ids=id_list(ids)), load_config(file) if file else Config()
    source = night or (latest_night(file, config) if file else None)
    stored = stored_answers(source, tasks) if source else {}
    if night and not stored:
        raise InputError(f"{night} holds no agent's work on these evals")
    with progress() as listener:
        run, found = validate_evals(tasks, config, stored, settings, listener)
    if stored:
        say(f"Graded with no work done, and on the work in {source}")
    elif any(row.judging for row in run.trials):
        say("The judge was tried only on no work. To try it on an agent's, give an iteration as --night")
    return _print_validation(run, found)


def regrade(
    source: Annotated[Path, Argument(metavar="RUN_OR_LOG_FOLDER", help="A run, or logs of the official harness.")],
    spec: options.Set,
    out: options.NewRun,
    ids: options.Ids = None,
    strict: options.Strict = True,
) -> int:
    """Grade stored logs again, with no container. Lists the verdicts that change."""
    from harness.workflows.regrading import regrade as workflow

    regraded = workflow.regrade(source, chosen_set(spec, ids), out, strict=strict)
    if regraded.outside:
        say(f"{regraded.outside} stored trial(s) are for ids outside the set")
    which = " by the leaderboard's rule, the one that both runs have verdicts of" if regraded.by_leaderboard else ""
    say(f"{len(regraded.changes)} verdict(s) changed{which}")
    for change in regraded.changes:
        now = change.now
        line = f"  {now.arm} {now.instance_id} trial {now.trial}: {change.before} -> {now.status}"
        if why := now.note or ", ".join(now.failed_tests[:3]):
            line += f" ({why})"
        say(line.replace("\n", " "))
    return _print_scores(regraded.run)


def merge(
    parts: Annotated[list[Path], Argument(metavar="RUN", help="Every part that --shard made.")], out: options.NewRun
) -> int:
    """Join the parts of a sharded run. Refuses gaps and overlaps."""
    from harness.runs import shards
    from harness.workflows.validation.validate import save_validation

    run = shards.merge(parts, out)
    if run.info.kind == "validate":
        return _print_validation(run, save_validation(run))
    return _print_scores(run)


def _print_scores(run: "Run") -> int:
    from harness.reports.closing import closing_lines

    say(*closing_lines(run), f"Run folder: {run.path}")
    return exit_status(incomplete=run.ungraded)


def _print_validation(run: "Run", found: "Validation") -> int:
    from harness.certificate import wording

    not_valid = {"broken": found.broken, "flaky": found.flaky, "unchecked": found.unchecked}
    lines = []
    for kind, tasks in (not_valid | {"valid, but the rules differ": found.rules_differ}).items():
        for name, causes in tasks.items():
            lines += [f"{name}: {kind}", *(f"  {cause}" for cause in causes)]
    lines += wording.findings(found.certificates or {})
    counts = "".join(f", {len(tasks)} {kind}" for kind, tasks in not_valid.items() if tasks)
    valid = len(found.valid_ids)
    lines.append(f"{valid} of {len(run.info.set.tasks)} tasks are valid{counts}")
    if found.no_proof is not None and valid:
        lines.append(f"{valid - len(found.no_proof)} of the {valid} allow proof")
        commonest = Counter(found.no_proof.values()).most_common(_CAUSES_SHOWN)
        lines += [f"  {times} do not: {cause}" for cause, times in commonest]
    if found.certificates:
        lines += wording.totals(found.certificates)
    lines.append(f"Run folder: {run.path}")
    say(*(line.replace("\n", " ") for line in lines))
    return found.exit_status
