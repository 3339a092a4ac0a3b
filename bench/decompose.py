"""The CP and Tucker samples beside TensorLy and pyttb: their fits, speed and memory.

FOLDER holds COVID19_data.npy and IL2_Response_Tensor.npy, from TensorLy's data sets, and med.tns,
from SPLATT's tests. Run it with the Python of bench/requirements.txt.
"""

import argparse
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pyttb
import scipy.sparse
import tensorly
from scipy.optimize import linear_sum_assignment
from tensorly.cp_tensor import CPTensor
from tensorly.decomposition import parafac, tucker

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("STAG_BENCH_CACHE", ROOT / "build/bench"))
LARGE_SHAPE = (10**5, 10**5, 10**4)
LARGE_ENTRIES = 10**7
ROUNDS = 3


@dataclass
class Run:
    text: str
    peak_bytes: int
    arrays: dict[str, Any]

    def figure(self, label: str) -> float:
        return float(re.findall(rf"^{label} (\S+)", self.text, re.MULTILINE)[0])

    @property
    def fit(self) -> float:
        return self.figure("fit =")

    @property
    def seconds(self) -> float:
        return self.figure("took")


@dataclass
class Bench:
    stagc: Path
    data: Path
    work: Path

    def run(self, sample: str, *words: object, outputs: str = "") -> Run:
        program, memory = self.work / sample, self.work / "memory"
        if not program.exists():
            subprocess.run([self.stagc, ROOT / f"samples/{sample}.tsl", "-o", program], check=True)
        files = {name: self.work / f"{name}.npy" for name in outputs.split()}
        command = ["time", "--format=%M", f"--output={memory}", program, "tolerance=0", *words]
        command += [f"{name}={path}" for name, path in files.items()]
        text = subprocess.check_output([str(word) for word in command], text=True)
        arrays = {name: np.load(path) for name, path in files.items()}
        return Run(text, 1024 * int(memory.read_text()), arrays)

    def cp_start(self, sample: str, *words: object, factors: str) -> Any:
        """With no sweeps, a sample gives its start."""
        arrays = self.run(sample, *words, "sweeps=0", outputs=f"weights {factors}").arrays
        start = [arrays[name] for name in factors.split()]
        start[0] = start[0] * arrays["weights"]
        return start


def fit_of(x: Any, model: Any) -> float:
    known = ~np.isnan(x)
    return float(1 - np.linalg.norm((x - model)[known]) / np.linalg.norm(x[known]))


def compared(what: str, ours: float, theirs: float) -> str:
    return f"{what}: fit {ours:.9f}, TensorLy {theirs:.9f}, apart by {abs(ours - theirs):.1e}"


def fits(bench: Bench) -> Iterator[str]:
    path = bench.data / "COVID19_data.npy"
    x = np.load(path)
    for rank in (3, 6):
        words = (f"X={path}", f"rank={rank}")
        start = CPTensor((None, bench.cp_start("cp", *words, factors="A B C")))
        theirs = fit_of(x, parafac(x, rank, n_iter_max=50, init=start, tol=0).to_tensor())
        yield compared(
            f"COVID19, CP of rank {rank}", bench.run("cp", *words, "sweeps=50").fit, theirs
        )
    for ranks in ((3, 3, 3), (10, 4, 5)):
        sizes = [f"X={path}", *(f"{name}={rank}" for name, rank in zip("PQR", ranks, strict=True))]
        core, *factors = bench.run(
            "tucker", *sizes, "sweeps=0", outputs="core U V W"
        ).arrays.values()
        theirs = fit_of(x, tucker(x, ranks, n_iter_max=20, init=(core, factors), tol=0).to_tensor())
        yield compared(
            f"COVID19, Tucker {ranks}", bench.run("tucker", *sizes, "sweeps=20").fit, theirs
        )
    path = bench.data / "IL2_Response_Tensor.npy"
    x = np.load(path)
    for rank in (3, 6):
        words = (f"X={path}", f"rank={rank}")
        start = CPTensor((None, bench.cp_start("cp_masked", *words, factors="A B C D")))
        mask = (~np.isnan(x)).astype(float)
        model = parafac(np.nan_to_num(x), rank, n_iter_max=1000, init=start, tol=1e-12, mask=mask)
        ours = bench.run("cp_masked", *words, "sweeps=1000").fit
        yield compared(f"IL2, masked CP of rank {rank}", ours, fit_of(x, model.to_tensor()))


def save_sparse(path: Path, places: Any, values: Any, shape: tuple[int, ...]) -> None:
    tensor = scipy.sparse.coo_array((values, tuple(places)), shape=shape)
    partial = path.with_suffix(".partial.npz")
    scipy.sparse.save_npz(partial, tensor, compressed=False)
    partial.rename(path)


def planted(bench: Bench) -> Iterator[str]:
    """The factor match is the mean, over paired components, of the product of their cosines."""
    shape, rank, path = (300, 250, 200), 10, bench.work / "planted.npz"
    rng = np.random.default_rng(0)
    factors = [rng.random((n, rank)) * (rng.random((n, rank)) < 0.1) for n in shape]
    x = np.einsum("ir,jr,kr->ijk", *factors, optimize=True)
    save_sparse(path, x.nonzero(), x[x != 0], shape)
    for options in ("nonnegative=false", "nonnegative=true"):
        matches = []
        for seed in range(10):
            words = (f"X={path}", f"rank={rank}", options, f"--seed={seed}")
            found = bench.run("cp", *words, outputs="A B C").arrays.values()
            pairs = zip(factors, found, strict=True)
            cosines = np.abs(np.prod([(f / np.linalg.norm(f, axis=0)).T @ g for f, g in pairs], 0))
            matches.append(cosines[linear_sum_assignment(-cosines)].mean())
        listed = " ".join(f"{match:.4f}" for match in matches)
        yield f"planted, {np.count_nonzero(x)} entries, {options}: factor match by seed {listed}"


def large(bench: Bench) -> Iterator[str]:
    path = CACHE / "decompose_large.npz"
    if not path.exists():
        rng = np.random.default_rng(0)
        places = [rng.integers(0, n, LARGE_ENTRIES, dtype=np.int32) for n in LARGE_SHAPE]
        CACHE.mkdir(parents=True, exist_ok=True)
        save_sparse(path, places, 1 + rng.random(LARGE_ENTRIES), LARGE_SHAPE)
    for sample, sizes, more in (("cp", "rank=32", 4), ("tucker", "P=50 Q=50 R=20", 1)):
        first, longer = (
            bench.run(sample, f"X={path}", *sizes.split(), f"sweeps={n}") for n in (1, 1 + more)
        )
        yield (
            f"large, {sample} {sizes}: first sweep {first.seconds:.2f} s, later ones "
            f"{(longer.seconds - first.seconds) / more:.2f} s, {longer.peak_bytes / 1e9:.2f} GB"
        )


def speed(bench: Bench) -> Iterator[str]:
    """Each time is the difference between a longer run and one of a single sweep."""
    path, rank, more = bench.data / "med.tns", 32, 4
    table = np.loadtxt(path)
    x = pyttb.sptensor(table[:, :3].astype(int) - 1, table[:, 3:])
    words = (f"X={path}", f"rank={rank}")
    start = bench.cp_start("cp", *words, factors="A B C")

    def theirs(sweeps: int) -> tuple[float, float]:
        begin = time.perf_counter()
        result = pyttb.cp_als(x, rank, 0, sweeps, init=pyttb.ktensor(start), printitn=0)
        return time.perf_counter() - begin, result[2]["fit"]

    theirs(1)  # Untimed, as it loads code.
    rounds = []
    for _ in range(ROUNDS):
        (short, _), (long, fit) = theirs(1), theirs(1 + more)
        time.sleep(0.3)  # Its idle threads spin for a moment.
        one, same, many = (bench.run("cp", *words, f"sweeps={n}") for n in (1, 1 + more, 51))
        if not np.isclose(same.fit, fit, rtol=1e-6, atol=0):
            raise SystemExit(f"the fits disagree: {same.fit} and pyttb's {fit}")
        rounds.append(((many.seconds - one.seconds) / 50, (long - short) / more))
    ours, peer = (median(times) for times in zip(*rounds, strict=True))
    ratios = sorted(slow / fast for fast, slow in rounds)
    yield (
        f"med.tns, CP of rank {rank}: {1e3 * ours:.1f} ms a sweep, pyttb {1e3 * peer:.0f} ms: "
        f"{median(ratios):.1f} [{ratios[0]:.1f}, {ratios[-1]:.1f}] times as fast"
    )


PARTS: dict[str, Callable[[Bench], Iterator[str]]] = {
    part.__name__: part for part in (fits, planted, speed, large)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--stagc", type=Path, default=ROOT / "build/stagc")
    options = parser.parse_args()
    print(f"TensorLy {tensorly.__version__}, pyttb {pyttb.__version__}")
    with tempfile.TemporaryDirectory() as work:
        bench = Bench(options.stagc, options.folder, Path(work))
        for name in options.only:
            for line in PARTS[name](bench):
                print(line, flush=True)


if __name__ == "__main__":
    main()
