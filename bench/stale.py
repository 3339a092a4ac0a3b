"""The CP sample on ranks that are delayed at random, with staleness 0 and with more.

Prints the table of docs/stale.md. The delays are made in three ways:
  switch  STAG_DELAY_MS: each rank sleeps once in each sweep
  spin    a loop of TSL, added to each sweep, that takes each rank a random time
  stop    SIGSTOP and SIGCONT from outside; between stops a rank runs for an undelayed sweep's time
"""

import argparse
import contextlib
import json
import os
import random
import signal
import subprocess
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
SHAPE, COMPONENTS, SUPPORT, NOISE = (200, 160, 120), 8, 16, 0.2
RANK = 16
CLOSE = 0.99
SWEEPS = {"switch": 1000, "spin": 200, "stop": 100, "none": 200}
SPIN = """
  for place = 0, places-1 do
    for turn = 1, (turns * random()).toInt do
      spun[place] = 1.0 / (1.0 + spun[place]);
"""
SPIN_SETUP = "param places: Int; param turns: Int; var spun = tensor*(places) 0.0;\n"


@dataclass
class Run:
    wait_seconds: float
    seconds: float
    fit: float
    course: list[tuple[float, float]]  # For each sweep: when its line came, and its fit.

    def time_to(self, fit: float) -> str:
        """From the first sweep's line to the one from which the fit stays that high."""
        short = [sweep for sweep, (_, now) in enumerate(self.course) if not now >= fit]
        sweep = short[-1] + 1 if short else 0
        if sweep == len(self.course):
            return "never"
        return f"{self.course[sweep][0] - self.course[0][0]:.2f} s, sweep {sweep + 1}"


def write_tensor(path: Path) -> None:
    """A sum of sparse components, with noise on its entries."""
    rng = np.random.default_rng(0)
    tensor = np.zeros(SHAPE)
    for _ in range(COMPONENTS):
        places = np.ix_(*(rng.choice(length, SUPPORT, replace=False) for length in SHAPE))
        tensor[places] += np.einsum("i,j,k->ijk", *(0.5 + rng.random((len(SHAPE), SUPPORT))))
    values = tensor[tensor != 0] * (1 + NOISE * rng.standard_normal(np.count_nonzero(tensor)))
    np.savetxt(path, np.c_[np.argwhere(tensor) + 1, values], fmt="%d %d %d %.9f")


def ranks_of(pid: int, program: Path) -> list[int]:
    """The descendants of a process that run the program and have no children of their own."""
    found = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in map(int, listing.read_text().split()):
            below = ranks_of(child, program)
            found += below or ([child] if Path(f"/proc/{child}/exe").samefile(program) else [])
    return found


def keep_stopping(
    pid: int, seed: int, longest: float, between: float, end: threading.Event
) -> None:
    rng = random.Random(seed)
    with contextlib.suppress(ProcessLookupError):
        while not end.is_set():
            os.kill(pid, signal.SIGSTOP)
            time.sleep(rng.uniform(0, longest))
            os.kill(pid, signal.SIGCONT)
            time.sleep(between)


class Bench:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options, self.folder = options, folder
        self.tensor = options.tensor or folder / "planted.tns"
        if not options.tensor:
            write_tensor(self.tensor)
        source = (ROOT / "samples/cp.tsl").read_text()
        # The test for convergence is made, and is never met, so that all runs have the same length.
        source = replace_once(source, "calm <= 5 * staleness", "calm <= sweeps")
        self.plain = self.compile("plain", source)
        source = replace_once(source, "  sweep += 1;\n", "  sweep += 1;" + SPIN)
        self.spinning = self.compile("spinning", SPIN_SETUP + source + "output spun;\n")

    def compile(self, name: str, source: str) -> Path:
        (self.folder / f"{name}.tsl").write_text(source)
        subprocess.run([self.options.stagc, f"{name}.tsl", "-o", name], cwd=self.folder, check=True)
        return self.folder / name

    def run(self, program: Path, *words: str, delay_ms: float = 0, stop_after: float = 0) -> Run:
        stats = self.folder / "stats.json"
        command = [str(program), f"X={self.tensor}", f"rank={self.options.rank}", *words]
        command += [f"--ranks={self.options.ranks}", "--threads=1", f"--stats={stats}"]
        command += [f"--seed={self.options.seed}"]
        environment = {**os.environ, "STAG_DELAY_MS": str(delay_ms)}
        course: list[tuple[float, float]] = []
        figures = {}
        stoppers: list[threading.Thread] = []
        end = threading.Event()
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, env=environment
        ) as process:
            try:
                for line in process.stdout or ():
                    first, *rest = line.split()
                    if first == "sweep":
                        course.append((time.perf_counter(), float(rest[-1])))
                    elif first == "took":
                        figures["seconds"] = float(rest[0])
                        end.set()
                    elif first == "fit":
                        figures["fit"] = float(rest[-1])
                    if stop_after and not stoppers:
                        stoppers = self.start_stopping(process.pid, program, stop_after, end)
            finally:
                end.set()
                for stopper in stoppers:
                    stopper.join()
        if process.returncode != 0:
            raise SystemExit(f"{' '.join(command)} failed")
        return Run(json.loads(stats.read_text())["wait_seconds"], course=course, **figures)

    def start_stopping(
        self, pid: int, program: Path, between: float, end: threading.Event
    ) -> list[threading.Thread]:
        ranks = ranks_of(pid, program)
        if len(ranks) != self.options.ranks:
            raise SystemExit(f"found {len(ranks)} ranks to stop")
        longest = self.options.delay_ms / 1e3
        stoppers = [
            threading.Thread(target=keep_stopping, args=(rank, seed, longest, between, end))
            for seed, rank in enumerate(ranks)
        ]
        for stopper in stoppers:
            stopper.start()
        return stoppers

    def turns_for_delay(self) -> int:
        """How many turns of the spinning loop take the longest delay, on a core of their own."""
        turns, rounds = 10**6, 40
        source = f"{SPIN_SETUP}var start = clock(); for sweep = 1, {rounds} do {{{SPIN}}}"
        timer = self.compile("timer", source + "println(clock() - start, +/spun);")
        text = subprocess.check_output([timer, "places=1", f"turns={turns}"], text=True)
        longest_ms: float = self.options.delay_ms
        return round(turns * rounds / 2 / float(text.split()[0]) * longest_ms / 1e3)

    def pair(self, delays: str) -> tuple[Run, Run]:
        """With staleness 0, and with the one asked for."""
        program, words = self.plain, [f"sweeps={self.options.sweeps or SWEEPS[delays]}"]
        delay_ms = self.options.delay_ms if delays == "switch" else 0
        stop_after = self.run(program, "sweeps=50").seconds / 50 if delays == "stop" else 0
        if delays == "spin":
            program = self.spinning
            words += [f"places={self.options.ranks}", f"turns={self.turns_for_delay()}"]
        current, stale = (
            self.run(program, *words, f"staleness={age}", delay_ms=delay_ms, stop_after=stop_after)
            for age in (0, self.options.staleness)
        )
        return current, stale


def replace_once(text: str, old: str, new: str) -> str:
    if text.count(old) != 1:
        raise SystemExit(f"samples/cp.tsl no longer has one '{old.strip()}'")
    return text.replace(old, new)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--delays", nargs="+", choices=SWEEPS, default=list(SWEEPS))
    parser.add_argument("--delay-ms", type=float, default=50)
    parser.add_argument("--sweeps", type=int, help=f"by default, {SWEEPS}")
    parser.add_argument("--staleness", type=int, default=2)
    parser.add_argument("--ranks", type=int, default=4)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rank", type=int, default=RANK)
    parser.add_argument("--tensor", type=Path, help="by default, a planted one with noise")
    parser.add_argument("--stagc", type=Path, default=ROOT / "build/stagc")
    options = parser.parse_args()
    options.stagc = options.stagc.resolve()
    print("| delays | staleness | `wait_seconds` | sweeps | fit | within 1% of the first fit |")
    print("|---|---|---|---|---|---|")
    with TemporaryDirectory() as folder:
        bench = Bench(options, Path(folder))
        for delays in options.delays:
            current, stale = bench.pair(delays)
            change = f" ({stale.wait_seconds / current.wait_seconds - 1:+.0%})"
            for age, run, note in ((0, current, ""), (options.staleness, stale, change)):
                print(
                    f"| {delays} | {age} | {run.wait_seconds:.2f}{note} "
                    f"| {len(run.course)} in {run.seconds:.1f} s | {run.fit:.4f} "
                    f"| {run.time_to(CLOSE * current.fit)} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
