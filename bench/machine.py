"""This machine's limits, and how near to them a step comes."""

import json
import platform
import re
from dataclasses import dataclass
from pathlib import Path

from contenders import Setting, output_of
from workloads import Cost


@dataclass(frozen=True)
class Machine:
    processor: str
    cores: int
    # Each is for a second, on all cores. Updating in place counts the bytes both ways.
    flops: float
    minima: float  # Sums and minima, in equal numbers.
    read: float
    update: float

    def __str__(self) -> str:
        return (
            f"{self.processor}, {self.cores} cores: FMA peak {self.flops / 1e9:.0f} GFLOP/s in "
            f"Double, or {self.minima / 1e9:.0f} of sums and minima; "
            f"memory {self.read / 1e9:.1f} GB/s reading, {self.update / 1e9:.1f} updating"
        )

    def share(self, cost: Cost, single: bool, seconds: float) -> str:
        """The part reached of whichever limit binds."""
        peak, rate = ("FMA peak", self.flops) if cost.fused else ("sum-min peak", self.minima)
        needs = {
            peak: cost.flops / (rate * (2 if single else 1)),
            "bandwidth": cost.traffic / max(self.read, self.update),
        }
        limit = max(needs, key=lambda name: needs[name])
        return f"{needs[limit] / seconds:.0%} of {limit}"


def measure_machine(setting: Setting) -> Machine:
    threads = {"OMP_NUM_THREADS": str(setting.cores)}
    limits = json.loads(output_of(setting.compile_c("limits"), env=threads))
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return Machine(model[1] if model else platform.machine(), setting.cores, **limits)
