"""Times one workload's contenders in turn, round after round, and checks that they agree."""

import json
import math
import os
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

import inputs
from contenders import BenchError, Contender, Layout, Ours, Setting, start_peer
from workloads import Cost, Workload

# Idle thread pools spin for a moment, and would take cores from the next contender.
SETTLE_SECONDS = 0.2
MOST_STEPS = 1000
# A peer holds about this many times its inputs. Where all of them would not fit, they take turns.
PEER_MEMORY = 3
TOLERANCE = {"Double": 1e-9, "Float": 1e-4}


@dataclass
class Series:
    """One contender's seconds for a step, in each round."""

    name: str
    choice: int = 0
    note: str = ""
    seconds: list[float] = field(default_factory=list)
    stats: list[dict[str, Any]] = field(default_factory=list)  # Ours only.

    @property
    def typical(self) -> float:
        return median(self.seconds)

    def speed_over(self, other: "Series") -> list[float]:
        """Round by round, so that a slow spell of the machine touches both sides."""
        return [theirs / mine for mine, theirs in zip(self.seconds, other.seconds, strict=True)]


@dataclass
class Measurement:
    name: str
    single: bool
    aim: float | None
    steps: int
    cost: Cost
    ours: list[Series]
    peers: list[Series]

    @property
    def best_peer(self) -> Series | None:
        return min(self.peers, key=lambda series: series.typical, default=None)


def best_choice(setting: Setting, workload: Workload, contender: Contender) -> int:
    """Tunes once for each set of inputs and number of cores, and keeps the answer in the cache."""
    if not setting.tune or len(contender.choices) == 1:
        return contender.choices[0]
    scale = min(setting.scale * workload.scale, workload.tuning_scale)
    data = inputs.saved(workload.maker, scale, setting.cache, **workload.sizes)
    record = setting.cache / "tuning" / f"{data.name}-{contender.name}-{setting.cores}.json"
    if not record.exists():
        steps = max(1, workload.steps // 2)
        with closing(start_peer(setting, contender.name, workload, data)) as peer:
            times = {choice: peer.run(steps, choice).seconds for choice in peer.choices}
        record.parent.mkdir(exist_ok=True)
        record.write_text(json.dumps(times))
    seconds: dict[str, float] = json.loads(record.read_text())
    return int(min(seconds, key=lambda choice: seconds[choice]))


def run_round(
    entrants: list[tuple[Contender, Series]], steps: int, tolerance: float, crowded: bool
) -> None:
    checks = {}
    for contender, series in entrants:
        run = contender.run(steps, series.choice)
        series.seconds.append(run.seconds / steps)
        series.note = run.note
        checks[series.name] = run.check
        if run.stats:
            series.stats.append(run.stats)
        else:
            time.sleep(SETTLE_SECONDS)
        if crowded:
            contender.close()
    first = next(iter(checks.values()), 0.0)
    if not all(
        math.isfinite(x) and math.isclose(x, first, rel_tol=tolerance) for x in checks.values()
    ):
        raise BenchError(f"the results disagree: {checks}")


def is_crowded(data: Path, contenders: int) -> bool:
    size = sum(path.stat().st_size for path in data.iterdir())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return PEER_MEMORY * size * contenders > memory


def measure(
    setting: Setting, workload: Workload, layouts: list[Layout], peers: list[str]
) -> Measurement:
    """With no rounds, only makes the inputs and tunes the peers."""
    scale = setting.scale * workload.scale
    data = inputs.saved(workload.maker, scale, setting.cache, **workload.sizes)
    steps = min(MOST_STEPS, max(1, round(workload.steps / scale**0.75)))
    ours: list[Contender] = []
    if layouts and setting.rounds:
        program = setting.compile(workload.name, workload.source())
        ours = [Ours(program, data, layout) for layout in layouts]
    with ExitStack() as stack:
        others = [
            stack.enter_context(closing(start_peer(setting, name, workload, data)))
            for name in peers
        ]
        entrants = [
            (contender, Series(contender.name, best_choice(setting, workload, contender)))
            for contender in ours + others
        ]
        tolerance = TOLERANCE["Float" if workload.single else "Double"]
        for number in range(setting.rounds):
            order = entrants[::-1] if number % 2 else entrants
            run_round(order, steps, tolerance, is_crowded(data, len(entrants)))
    series = [series for _, series in entrants]
    return Measurement(
        name=workload.name,
        single=workload.single,
        aim=workload.aim,
        steps=steps,
        cost=workload.cost(inputs.load(data, mapped=True)),
        ours=series[: len(ours)],
        peers=series[len(ours) :],
    )
