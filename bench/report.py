"""Measurements as text. Every figure is a median, with the range of the rounds in brackets."""

from collections.abc import Iterator
from statistics import geometric_mean, median

from machine import Machine
from measure import Measurement, Series
from shapes import DISTRIBUTED

LABELS = {
    "numpy": "NumPy",
    "torch": "PyTorch",
    "scipy": "SciPy",
    "numba": "Numba",
    "dask": "Dask",
    "scalapack": "ScaLAPACK",
    "c": "C",
}


def figure(value: float) -> str:
    """Three significant digits, and never an exponent for a large value."""
    return f"{value:.0f}" if value >= 100 else f"{value:#.3g}"


def spread(values: list[float]) -> str:
    bracket = f" [{figure(min(values))}, {figure(max(values))}]" if len(values) > 1 else ""
    return figure(median(values)) + bracket


def step_time(series: Series) -> str:
    return spread([1e3 * seconds for seconds in series.seconds])


def table(rows: list[list[str]]) -> str:
    """Markdown that is also readable as it stands. The first row is the heading."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def details(result: Measurement, machine: Machine) -> str:
    heading = [result.name, "ms a step", "limit", *(f"speed of {x.name}" for x in result.ours), ""]
    rows = [
        [
            series.name,
            step_time(series),
            machine.share(result.cost, result.single, series.typical),
            *("" if ours is series else spread(ours.speed_over(series)) for ours in result.ours),
            series.note + (f", tuned to {series.choice}" if series.choice else ""),
        ]
        for series in result.ours + result.peers
    ]
    return table([heading, *rows])


def mebibytes(series: Series) -> float:
    return float(max(stats["peak_block_bytes"] for stats in series.stats)) / 2**20


def planning(series: Series) -> str:
    """Over the whole process, whose loading is part of the run too."""
    each = median(1e6 * stats["plan_seconds"] / max(1, stats["tasks"]) for stats in series.stats)
    share = median(stats["plan_seconds"] / stats["run_seconds"] for stats in series.stats)
    return f"{share:.2%}, {figure(each)} µs a task"


def speed_table(results: list[Measurement], machine: Machine) -> str:
    """For our first layout."""
    rows = [["workload", "ms a step", "best peer, ms", "speed over it", "aim", "share of limit"]]
    for result in results:
        ours, best = result.ours[0], result.best_peer
        assert best
        speeds = ours.speed_over(best)
        missed = result.aim and median(speeds) < result.aim
        rows.append(
            [
                result.name,
                figure(1e3 * ours.typical),
                f"{LABELS[best.name]} {figure(1e3 * best.typical)}",
                spread(speeds),
                f"{result.aim:g}{', missed' if missed else ''}" if result.aim else "",
                machine.share(result.cost, result.single, ours.typical),
            ]
        )
    return table(rows)


def layout_table(results: list[Measurement]) -> str:
    first, *others = (series.name.split()[-1] for series in results[0].ours)
    heading = [
        "workload",
        *(f"time on {other} over {first}" for other in others),
        *(f"planning on {name}" for name in (first, *others)),
        f"peak MiB on {first}",
    ]
    rows = [
        [
            result.name,
            *(spread(result.ours[0].speed_over(other)) for other in result.ours[1:]),
            *map(planning, result.ours),
            figure(mebibytes(result.ours[0])),
        ]
        for result in results
    ]
    return table([heading, *rows])


def other_peers(results: list[Measurement]) -> Iterator[str]:
    """ScaLAPACK runs a rank on each core, so it meets our last layout; the rest meet the first."""
    for name, label in LABELS.items():
        speeds = {
            result.name: result.ours[-1 if name == "scalapack" else 0].speed_over(peer)
            for result in results
            for peer in result.peers
            if peer.name == name and (name in DISTRIBUTED or peer is not result.best_peer)
        }
        line = "; ".join(f"{workload} {spread(each)}" for workload, each in speeds.items())
        if name == "dask" and len(speeds) > 1:
            line += f". Geometric mean {figure(geometric_mean(map(median, speeds.values())))}"
        if speeds:
            yield f"- Over {label}: {line}."


def growth(results: list[Measurement]) -> Iterator[str]:
    """Compares each NAME@SCALE with NAME."""
    named = {result.name: result for result in results}
    for result in results:
        if (base := named.get(result.name.partition("@")[0], result)) is not result:
            now, then = result.ours[0], base.ours[0]
            yield (
                f"- {result.name}: {figure(now.typical / then.typical)} times the time for "
                f"{figure(result.cost.flops / base.cost.flops)} times the operations, and "
                f"{figure(mebibytes(now) / mebibytes(then))} times the memory for "
                f"{figure(result.cost.traffic / base.cost.traffic)} times the data."
            )


def summary(results: list[Measurement], machine: Machine) -> str:
    """Markdown, as docs/performance.md has it. Every result has our layouts and a peer."""
    notes = "\n".join([*other_peers(results), *growth(results)])
    parts = [speed_table(results, machine), layout_table(results), notes]
    return "\n\n".join(part for part in parts if part)
