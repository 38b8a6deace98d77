"""A ranking as tables for people, and as CSV."""

from collections.abc import Callable
from dataclasses import replace

from harness.analysis.ranking import RankedPair, RankedSystem, Ranking
from harness.analysis.wording import UNKNOWN, count, number, points
from harness.reports.blocks import Block, Heading, Notice, Table
from harness.reports.run.exports import csv_text
from harness.reports.run.sections import choices, interval, pass_at_k, rate

_GROUPS_ACROSS, _LETTERS_SPELLED = 6, 6


def ranking_blocks(ranking: Ranking, *, folded: bool = True) -> list[Block]:
    """Unless `folded`, each table stands under a heading of its own."""
    title = f"{count(len(ranking.systems), 'system')} on {ranking.set}, {count(ranking.tasks, 'task')}"
    blocks: list[Block] = [Heading(f"{title}, by the {ranking.rule} rule"), _standings(ranking)]
    blocks += map(Notice, ranking.notes)
    chosen = choices([(system.name, system.choice, system.score) for system in ranking.systems])
    for table in (_samples(ranking), chosen, *_breakdowns(ranking)):
        if table.rows:
            blocks += [table] if folded else [Heading(table.title, 3), replace(table, title="")]
    return blocks


def group_label(system: RankedSystem) -> str:
    """Its groups are always a stretch of the alphabet, so the ends are enough for a long one."""
    letters = "".join(system.groups)
    is_short = len(letters) == len(system.groups) <= _LETTERS_SPELLED
    return letters if is_short or len(system.groups) == 1 else f"{system.groups[0]}-{system.groups[-1]}"


def as_csv(ranking: Ranking) -> str:
    """A line for each system."""
    rows = ranking.rows()
    header = list(dict.fromkeys(name for row in rows for name in row))
    return csv_text([header, *([row.get(name) for name in header] for row in rows)])


def _standings(ranking: Ranking) -> Table:
    below, systems = ranking.next_lower(), ranking.systems

    def of_pair(cell: Callable[[RankedPair], str]) -> Callable[[RankedSystem], str | None]:
        return lambda system: cell(below[system.name]) if system.name in below else None

    rules_differ = any(one.leaderboard and rate(one.leaderboard) != rate(one.score) for one in systems)
    cells: dict[str, Callable[[RankedSystem], str | None]] = {
        "#": lambda system: str(system.rank),
        "system": lambda system: system.name,
        "resolved": lambda system: rate(system.score),
        "95% interval": lambda system: interval(system.score),
        "leaderboard's rule": lambda system: rate(system.leaderboard) if system.leaderboard and rules_differ else None,
        "group": lambda system: group_label(system) if below else None,
        "lead": of_pair(lambda pair: points(pair.difference)),
        "p": of_pair(lambda pair: f"{pair.p_value:.2g}"),
        "p (Holm)": of_pair(lambda pair: f"{pair.p_holm:.2g}" + " *" * pair.differs),
        "cost a task": lambda system: None if system.cost is None else f"${system.cost:,.3f}",
    }
    columns = {name: [cell(system) for system in systems] for name, cell in cells.items()}
    shown = {name: [value or "" for value in values] for name, values in columns.items() if any(values)}
    return Table(list(shown), list(zip(*shown.values(), strict=True)), note=_how_to_read(ranking) if below else "")


def _how_to_read(ranking: Ranking) -> str:
    neighbours = [pair for pair in ranking.pairs if pair.neighbours]
    before, after = sum(one.p_value <= ranking.alpha for one in neighbours), sum(one.differs for one in neighbours)
    return (
        f"Neighbours that differ at {ranking.alpha}: {before} of {len(neighbours):,} before Holm's correction for "
        f"{count(len(ranking.pairs), 'pair')}, and {after} after (*). Systems that share a group cannot be told apart. "
        "The lead, in points, is over the next system; p is two-sided and paired by task."
    )


def _samples(ranking: Ranking) -> Table:
    sampled = {one.name: {found.k: found for found in one.pass_at_k} for one in ranking.systems if one.pass_at_k[1:]}
    most = {max(own) for own in sampled.values()}
    ks = sorted(most | {k for k in (1, 2, 3, 5, 10, 100) if k < max(most, default=0)})
    rows = [[name, *(pass_at_k(own.get(k)) for k in ks)] for name, own in sampled.items()]
    note = "The chance that at least one of k samples resolves a task, with its 95% interval."
    return Table(["system", *(f"pass@{k}" for k in ks)], rows, "Several samples", note)


def _breakdowns(ranking: Ranking) -> list[Table]:
    tables = []
    for column, sizes in ranking.systems[0].by.items():
        labels = list(sizes)
        for start in range(0, len(labels), _GROUPS_ACROSS):
            part = labels[start : start + _GROUPS_ACROSS]
            rows = [["tasks", *(number(sizes[label].tasks) for label in part)]]
            for system in ranking.systems:
                scores = (system.by[column].get(label) for label in part)
                rows.append([system.name, *(rate(score) if score else UNKNOWN for score in scores)])
            tables.append(Table(["", *part], rows, f"By {column}" + ", continued" * bool(start)))
    return tables
