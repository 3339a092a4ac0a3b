"""Prints the table of docs/grids.md: simulated sweeps of samples/cp.tsl, on generated tensors."""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from clusters import ROOT, table, times

ENTRIES = 400_000
EDGE = 50_000
ROW_BYTES = 32 * 8
MIB = 2**20


def tensors() -> Iterator[tuple[str, Any]]:
    rng = np.random.default_rng(0)
    uniform = rng.integers(EDGE, size=(3, ENTRIES))
    yield "uniform", uniform
    yield "one long mode", uniform // [[100], [1], [100]]
    yield "power law", (EDGE * rng.random((3, ENTRIES)) ** 3).astype(int)
    yield "half in one slice", np.where([[1], [0], [0]] * (uniform[1] % 2), 7, uniform)
    yield "band", (uniform[0] + uniform % 64) % EDGE


def simulate(folder: Path, *words: str) -> dict[str, Any]:
    command = ["./cp", "X=x.tns", "rank=32", "tolerance=0", "--threads=1", "--stats=stats.json"]
    subprocess.run([*command, *words], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    stats: dict[str, Any] = json.loads((folder / "stats.json").read_text())
    return stats


def sweep(folder: Path, *words: str) -> tuple[str, dict[str, Any]]:
    """The MiB that a third sweep adds, and the statistics."""
    two, three = (simulate(folder, f"sweeps={count}", *words) for count in (2, 3))
    return f"{(three['bytes_sent'] - two['bytes_sent']) / MIB:.3g}", three


def rows(folder: Path) -> Iterator[list[object]]:
    for name, indices in tensors():
        np.savetxt(folder / "x.tns", np.column_stack([indices.T + 1, np.ones(ENTRIES)]), fmt="%d")
        for ranks in (8, 32):
            sent, stats = sweep(folder, f"--simulate={ranks}")
            grid = stats["grids"][0]
            fullest = max(grid["entries_per_rank"]) * ranks / sum(grid["entries_per_rank"])
            whole = (ranks - 1) * sum(cuts[-1] for cuts in grid["cuts"]) * ROW_BYTES / MIB
            yield [name, ranks, times(grid["shape"]), f"{fullest:.2f}", sent, f"{whole:.4g}"]


def main() -> None:
    stagc = Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "build/stagc"
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        subprocess.run([stagc, ROOT / "samples/cp.tsl", "-o", folder / "cp"], check=True)
        heads = "tensor | ranks | grid | fullest cell over the mean | MiB a sweep | whole factors"
        table("CP at rank 32, simulated", heads, rows(folder))


if __name__ == "__main__":
    main()
