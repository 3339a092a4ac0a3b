"""What --recover costs on a chain of products: without a fault, and with a death near the end."""

import json
from collections.abc import Iterator
from typing import Any

from contenders import Layout, Setting, output_of
from report import spread
from workloads import PROGRAMS

STEPS = 20
POINTS_IN_A_STEP = 2


def recovery_costs(setting: Setting, layouts: list[Layout]) -> Iterator[str]:
    program = setting.compile("chain", (PROGRAMS / "chain.tsl").read_text())
    path = setting.folder / "stats.json"

    def run(ranks: int, *words: str) -> dict[str, Any]:
        output_of(program, f"--ranks={ranks}", "--threads=1", f"--stats={path}", *words)
        return dict(json.loads(path.read_text()))

    for ranks in (2, 4):
        pairs = [(run(ranks), run(ranks, "--recover")) for _ in range(setting.rounds)]
        ratios = [safe["run_seconds"] / plain["run_seconds"] for plain, safe in pairs]
        plain, safe = pairs[-1]
        yield (
            f"the chain on {ranks} ranks takes {spread(ratios)} times as long with --recover, "
            f"with {safe['frontiers']} frontiers; blocks peak at "
            f"{safe['peak_block_bytes'] >> 20} MiB, against {plain['peak_block_bytes'] >> 20}"
        )
    longer = run(4, "--recover", f"steps={4 * STEPS}")
    yield f"with {4 * STEPS} steps they peak at {longer['peak_block_bytes'] >> 20} MiB"
    last = POINTS_IN_A_STEP * STEPS
    deaths = [run(4, "--recover", f"--drill={rank}:{last + 2 - rank}") for rank in range(4)]
    shares = [100 * death["recomputed_tasks"] / plain["tasks"] for death in deaths]
    yield f"a death in the last two steps recomputes {spread(shares)}% of the tasks"
