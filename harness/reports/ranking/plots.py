"""A ranking's figures: the order with its intervals and groups, cost against score, and pass@k."""

import io
import re
import warnings
from collections.abc import Callable, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from harness.analysis.ranking import RankedSystem, Ranking
from harness.analysis.wording import count
from harness.errors import InputError, needs_extra
from harness.reports.blocks import one_line
from harness.reports.ranking.tables import group_label
from harness.reports.run.sections import rate

if TYPE_CHECKING:
    from matplotlib.axes import Axes

IMAGE_FORMATS = ("svg", "pdf", "png")
_WIDTH_INCHES, _ROW_INCHES, _NAME_CHARACTERS = 8.0, 0.22, 48
_BLUE, _ORANGE, _GREY = "#0072b2", "#d55e00", "#6b7280"
_PLOT_POINTS, _ROOM_POINTS = 280, 14
_SIDES = ((8, 4), (-8, 4), (8, -5), (-8, -5), (0, 8), (0, -9))
_DIGIT_SPACE = "\u2007"
_MARKERS = "osD^vPX"
_STYLE: Any = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.axisbelow": True,
    "grid.color": "#e5e7eb",
    "legend.frameon": False,
    "legend.fontsize": 8,
    "text.parse_math": False,  # a name may hold dollar signs
    "text.usetex": False,
    "pdf.fonttype": 42,  # many publishers refuse Type 3 fonts
    "svg.hashsalt": "swe-harness",
    "savefig.dpi": 200,
}
_NO_DATE: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}


class _Plot(NamedTuple):
    draw: Callable[["Axes", Ranking, list[RankedSystem]], None]
    takes: Callable[[RankedSystem], bool]
    needs: str
    least_inches: float


def draw(ranking: Ranking, form: str, kinds: Sequence[str] = ()) -> bytes:
    """These figures, one above the other. With none named, all that the data allows."""
    try:
        import matplotlib
        from matplotlib.figure import Figure
    except ImportError as error:
        raise needs_extra("a figure", "plots") from error

    panels = _panels(ranking, kinds)
    heights = [max(plot.least_inches, 1 + _ROW_INCHES * len(systems)) for plot, systems in panels]
    out = io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(_WIDTH_INCHES, sum(heights)), layout="constrained")
        parts = figure.subfigures(len(panels), 1, height_ratios=heights, squeeze=False)
        for part, (plot, systems) in zip(parts.flat, panels, strict=True):
            plot.draw(part.subplots(), ranking, systems)
        figure.savefig(out, format=form, metadata=_NO_DATE[form])
    return out.getvalue()


def _panels(ranking: Ranking, kinds: Sequence[str]) -> list[tuple[_Plot, list[RankedSystem]]]:
    panels = []
    for kind in dict.fromkeys(kind.strip().lower().replace("@", "-at-") for kind in kinds or _PLOTS):
        if kind not in _PLOTS:
            raise InputError(f"no figure is called {kind!r}. --figure takes {', '.join(_PLOTS)}")
        if systems := list(filter(_PLOTS[kind].takes, ranking.systems)):
            panels.append((_PLOTS[kind], systems))
        elif kinds:
            raise InputError(f"--figure {kind} needs {_PLOTS[kind].needs}, and no system has that")
    return panels


def _ranking(axes: "Axes", ranking: Ranking, systems: list[RankedSystem]) -> None:
    rows = range(len(systems))
    lows, highs = zip(*(system.score.interval for system in systems), strict=True)
    axes.hlines(rows, lows, highs, color=_BLUE, alpha=0.35, linewidth=5)
    axes.plot([system.score.rate for system in systems], rows, "o", color=_BLUE, markersize=5, clip_on=False)
    if open_rows := [row for row in rows if systems[row].score.ungraded]:
        highest = [systems[row].score.highest for row in open_rows]
        axes.plot(highest, open_rows, "o", color=_BLUE, markerfacecolor="white", markersize=5, clip_on=False)
    axes.set_yticks(rows, [_name(system) for system in systems])
    axes.set_ylim(len(systems) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    right = axes.secondary_yaxis("right")
    right.set_ticks(
        rows, [f"{rate(system.score).rjust(5, _DIGIT_SPACE)}   {group_label(system)}" for system in systems]
    )
    right.tick_params(length=0)
    right.spines["right"].set_visible(False)
    axes.set_xlim(max(0, min(lows) - 0.02), min(1, max(highs) + 0.02))
    axes.xaxis.set_major_formatter(_percent)
    axes.grid(axis="x")
    hollow = "\nA hollow dot is the highest that ungraded trials allow." if open_rows else ""
    axes.set_xlabel(f"Resolved, with 95% interval. Systems that share a letter cannot be told apart.{hollow}")
    axes.set_title(_title(ranking))


def _cost(axes: "Axes", ranking: Ranking, systems: list[RankedSystem]) -> None:
    from matplotlib.lines import Line2D
    from matplotlib.ticker import LogLocator, NullFormatter

    costs, key = [system.cost or 0.0 for system in systems], []
    frontier = sorted((system.cost or 0.0, system.score.rate) for system in systems if system.on_frontier)
    steps = zip(*frontier, (max(costs), frontier[-1][1]), strict=True)
    key += axes.step(*steps, where="post", color=_ORANGE, linewidth=1.2, label="frontier")
    for number, (system, cost) in enumerate(zip(systems, costs, strict=True), 1):
        colour, place = _ORANGE if system.on_frontier else _GREY, (cost, system.score.rate)
        axes.vlines(cost, *system.score.interval, color=colour, alpha=0.25, linewidth=1)
        axes.plot(*place, "o", color=colour, markersize=4.5, clip_on=False)
        key.append(Line2D([], [], marker="o", linestyle="", color=colour, label=f"{number}  {_name(system)}"))
    if min(costs) > 0 and max(costs) > 10 * min(costs):
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if max(costs) < 10**3 * min(costs) else (1,)))
        axes.xaxis.set_minor_formatter(NullFormatter())
    else:
        axes.set_xlim(0, 1.1 * max(costs) or 1)
    axes.xaxis.set_major_formatter(lambda cost, _: f"${cost:,.6g}")
    unknown = len(ranking.systems) - len(systems)
    axes.set_xlabel("Mean cost of a task" + (f" (unknown for {count(unknown, 'other system')})" if unknown else ""))
    _finish(axes, ranking, "Resolved, with 95% interval", key)
    _number_the_dots(axes, [(cost, system.score.rate) for cost, system in zip(costs, systems, strict=True)])


def _number_the_dots(axes: "Axes", dots: list[tuple[float, float]]) -> None:
    """Puts each number on the side of its dot that has the most room."""
    axes.autoscale_view()
    centres = (axes.transData + axes.transAxes.inverted()).transform(dots) * _PLOT_POINTS
    taken = list(centres)
    for number, (dot, centre) in enumerate(zip(dots, centres, strict=True), 1):
        others = np.array([*taken[: number - 1], *taken[number:], centre + _PLOT_POINTS])
        room = [min(_ROOM_POINTS, np.linalg.norm(others - (centre + side), axis=1).min()) for side in _SIDES]
        side = _SIDES[room.index(max(room))]
        taken.append(centre + side)
        axes.annotate(str(number), dot, side, textcoords="offset points", ha="center", va="center", fontsize=7)


def _pass_at_k(axes: "Axes", ranking: Ranking, systems: list[RankedSystem]) -> None:
    from matplotlib.ticker import NullLocator

    key, ticks = [], sorted({found.k for system in systems for found in system.pass_at_k})
    for place, system in enumerate(systems):
        ks, colour = [found.k for found in system.pass_at_k], f"C{place % 10}"
        lows, highs = zip(*(found.interval or (0, 1) for found in system.pass_at_k), strict=True)
        axes.fill_between(ks, lows, highs, color=colour, alpha=0.12, linewidth=0)
        values, marker = [found.pass_at_k or 0.0 for found in system.pass_at_k], _MARKERS[place % len(_MARKERS)]
        key += axes.plot(ks, values, marker=marker, markersize=4, color=colour, label=_name(system), clip_on=False)
        chosen = [
            one for one in ranking.systems if one.choice and (one.run, one.choice.among) == (system.run, system.arm)
        ]
        for one, shape in zip(chosen, cycle("*hpd")):
            star: Any = {"markersize": 11, "markeredgecolor": "black", "markeredgewidth": 0.5, "clip_on": False}
            key += axes.plot(ks[-1], one.score.rate, shape, color=colour, label=_name(one), **star)
    if ticks[-1] > len(ticks):
        axes.set_xscale("log")
        axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xticks(ticks, list(map(str, ticks)))
    axes.set_xlabel("k, samples a task")
    _finish(axes, ranking, "pass@k, with 95% interval", key)


def _finish(axes: "Axes", ranking: Ranking, measure: str, key: list[Any]) -> None:
    low, high = axes.get_ylim()
    axes.set_ylim(max(0, low), min(1, high))
    axes.yaxis.set_major_formatter(_percent)
    axes.set_ylabel(measure if ranking.complete else f"{measure}\n(ungraded trials count as failures)")
    axes.grid()
    axes.set_title(_title(ranking), pad=10)
    axes.legend(key, [handle.get_label() for handle in key], loc="upper left", bbox_to_anchor=(1.02, 1))


def _title(ranking: Ranking) -> str:
    return f"{_text(ranking.set)}, {count(ranking.tasks, 'task')}, {ranking.rule} rule"


def _name(system: RankedSystem) -> str:
    return _text(system.name)


def _text(untrusted: str) -> str:
    """Cut in its middle, since names often differ only at their ends. XML allows no U+FFFF."""
    text, half = re.sub("[\ufffe\uffff]", "?", one_line(untrusted)), _NAME_CHARACTERS // 2
    return text if len(text) <= _NAME_CHARACTERS else f"{text[: half - 1]}…{text[-half:]}"


def _percent(share: float, _: object) -> str:
    return f"{round(share * 100, 6):g}%"


_PLOTS = {
    "ranking": _Plot(_ranking, lambda system: True, "", 1.8),
    "cost": _Plot(_cost, lambda system: system.cost is not None, "a cost for its trials", 3.6),
    "pass-at-k": _Plot(_pass_at_k, lambda system: len(system.pass_at_k) > 1, "several samples a task", 3.6),
}
