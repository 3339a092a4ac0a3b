"""Runs programs whose data are several times --memory, beside the same with no limit.

bench/memory.py build/stagc [--mib 256] [--ranks 2] [NAME...]
"""

import argparse
import json
import math
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

TIMES_THE_LIMIT = 4
THIN_EDGE = 512

FACTORS = """
param n = 1; param k = 1;
var A = tensor*(n,k) (random());
var B = tensor*(k,n) (random());
"""
PRODUCT = "var C = A @ B; var total = +/(C * C); output total;"
READ_FACTORS = "input A: tensor*(n,k); input B: tensor*(k,n);"
STENCIL = """
param n = 1;
var A = tensor*(n,n) (random());
for step = 1, 4 do {
  var B = A;
  for i = 1, n-2 do for j = 1, n-2 do
    B[i,j] = 0.25 * (A[i-1,j] + A[i+1,j] + A[i,j-1] + A[i,j+1]);
  A = B;
}
var total = +/(A * A); output total;
"""
RUNNING_SUM = """
param n = 1;
var x = tensor*(n) (random());
for i = 1, n-1 do x[i] = 0.5 * x[i-1] + x[i];
var total = +/x; output total;
"""
GRAPH = """
param n = 1; param degree = 64;
var G = tensor*(n)(n) [ ((i, (random()*n).toInt), 1.0/degree) | i <- 0..n-1, e <- 1..degree ];
"""
POWER = """
var x = tensor*(n) 1.0;
for step = 1, 4 do x = G @ x;
var total = +/x; output total;
"""
TALL = """
param n = 1;
var A = tensor*(n,32) (random());
var (Q, R) = qr(A);
var total = +/(R * R) + +/(Q * Q); output total;
"""


@dataclass
class Case:
    source: str
    sizes: Callable[[int], dict[str, int]]
    """The parameters that give each large tensor so many bytes."""
    maker: str = ""
    """If set, a program that takes the parameters instead, and writes the inputs."""
    files: tuple[str, ...] = ()


def square(size: int) -> dict[str, int]:
    return {"n": math.isqrt(size // 8), "k": math.isqrt(size // 8)}


def thin(size: int) -> dict[str, int]:
    return {"n": THIN_EDGE, "k": size // 8 // THIN_EDGE}


CASES = {
    "square": Case(FACTORS + PRODUCT, square),
    "thin": Case(FACTORS + PRODUCT, thin),
    "thin_files": Case(READ_FACTORS + PRODUCT, thin, FACTORS + "output A, B;", ("A.npy", "B.npy")),
    "stencil": Case(STENCIL, lambda size: {"n": math.isqrt(size // 8)}),
    "in_order": Case(RUNNING_SUM, lambda size: {"n": size // 8}),
    "sparse_file": Case(
        "input G: tensor*(n)(n);" + POWER,
        lambda size: {"n": size // 12 // 64},
        GRAPH + "output G;",
        ("G.npz",),
    ),
    "qr": Case(TALL, lambda size: {"n": size // 8 // 32}),
}


@dataclass
class Figures:
    total: float
    seconds: float
    processor_seconds: float
    resident_mib: float
    spilled_mib: float


def build(stagc: Path, source: str, program: Path) -> Path:
    program.with_suffix(".tsl").write_text(source)
    subprocess.run([stagc, program.with_suffix(".tsl"), "-o", program], check=True)
    return program


def measure(program: Path, words: list[str]) -> Figures:
    usage, stats = program.with_suffix(".time"), program.with_suffix(".json")
    command = ["time", "--format=%M %U %S", f"--output={usage}", str(program), f"--stats={stats}"]
    printed = subprocess.run([*command, *words], check=True, stdout=subprocess.PIPE).stdout
    kib, user, system = map(float, usage.read_text().split())
    figures = json.loads(stats.read_text())
    return Figures(
        float(printed.split()[-1]),
        figures["run_seconds"],
        user + system,
        kib / 1024,
        figures["spilled_bytes"] / 2**20,
    )


def compare(stagc: Path, case: Case, mib: int, ranks: int, folder: Path) -> str:
    words = [f"{name}={n}" for name, n in case.sizes(TIMES_THE_LIMIT * mib << 20).items()]
    limit = f"--memory={mib}M"
    if case.maker:
        paths = [f"{Path(name).stem}={folder / name}" for name in case.files]
        maker = build(stagc, case.maker, folder / "maker")
        subprocess.run([str(maker), limit, *words, *paths], check=True)
        words = paths
    program = build(stagc, case.source, folder / "program")
    words.append(f"--ranks={ranks}")
    free, limited = measure(program, words), measure(program, [*words, limit])
    if not math.isclose(free.total, limited.total, rel_tol=1e-9):
        raise SystemExit(f"the results differ: {free.total} and {limited.total}")
    return (
        f"{free.resident_mib:.0f} | {limited.resident_mib:.0f} | {limited.spilled_mib:.0f} | "
        f"{limited.seconds / free.seconds:.2f} | "
        f"{limited.processor_seconds / free.processor_seconds:.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stagc", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(CASES))
    parser.add_argument("--mib", type=int, default=256, help="the limit for each rank")
    parser.add_argument("--ranks", type=int, default=1)
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.names) - set(CASES):
        parser.error(f"no such program: {', '.join(unknown)}")
    print("| program | MiB resident, no limit | with it | MiB spilled | time | processor time |")
    print("|---|---|---|---|---|---|")
    for name in arguments.names or CASES:
        with tempfile.TemporaryDirectory() as folder:
            row = compare(
                arguments.stagc, CASES[name], arguments.mib, arguments.ranks, Path(folder)
            )
        print(f"| {name} | {row} |", flush=True)


if __name__ == "__main__":
    main()
