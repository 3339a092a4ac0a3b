"""What is measured: each program, its inputs, its peers, and the work that one step must do."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

import inputs
from inputs import Inputs

PROGRAMS = Path(__file__).parent / "programs"

# A sparse entry is a Double and a 32-bit index.
ENTRY_BYTES = 12

# Runs a program's loop twice, for one step and then for `steps`, and keeps the second time. The
# first pass reads no clock, which would load the inputs before any statement could place them.
TWO_PASSES = {
    "var start = clock();": (
        "var seconds = 0.0; var start = 0.0;\nfor pass = 0, 1 do { if (pass == 1) start = clock();"
    ),
    "for step = 1, steps do": "for step = 1, max(1, pass * steps) do",
    "var seconds = clock() - start;": "seconds = clock() - start;\n}",
}


class Cost(NamedTuple):
    """Operations in one step, and the bytes that it must move if nothing stays in cache."""

    flops: float
    traffic: float
    fused: bool = True  # Whether they are multiply-adds, rather than sums and minima.


@dataclass(frozen=True)
class Workload:
    name: str
    maker: inputs.Maker
    steps: int  # Timed in each run at scale 1.
    peers: tuple[str, ...]  # The strongest first.
    cost: Callable[[Inputs], Cost]
    single: bool = False  # Whether it computes in Float.
    aim: float | None = None  # The speed wanted over the best peer.
    scale: float = 1
    tuning_scale: float = math.inf  # Peers are tuned on inputs no larger than this.
    sizes: dict[str, int] = field(default_factory=dict)  # For the maker.
    # A variant takes another's program and peers, with text replaced and arguments added.
    base: str = ""
    edits: dict[str, str] = field(default_factory=dict)
    peer_arguments: dict[str, bool] = field(default_factory=dict)

    @property
    def program(self) -> str:
        return self.base or self.name

    def source(self) -> str:
        text = (PROGRAMS / f"{self.program}.tsl").read_text()
        for old, new in (self.edits | TWO_PASSES).items():
            assert old in text, f"{self.program}.tsl no longer holds {old!r}"
            text = text.replace(old, new)
        return text


def product_cost(x: Inputs) -> Cost:
    a, b = x["A"], x["B"]
    result_bytes = a.nbytes // a.shape[-1] * b.shape[-1]
    return Cost(2 * a.size * b.shape[-1], a.nbytes + b.nbytes + result_bytes)


def gram_cost(x: Inputs) -> Cost:
    return Cost(x["A"].size * (x["A"].shape[1] + 1), x["A"].nbytes)


def min_plus_cost(x: Inputs) -> Cost:
    return product_cost(x)._replace(fused=False)


def regression_cost(x: Inputs) -> Cost:
    return Cost(4 * x["X"].size, x["X"].nbytes)


def mlp_cost(x: Inputs) -> Cost:
    return Cost(len(x["X"]) * (4 * x["U0"].size + 6 * x["V0"].size), x["X"].nbytes + x["Y"].nbytes)


def stencil_cost(x: Inputs) -> Cost:
    return Cost(4 * x["A"].size, 2 * x["A"].nbytes)


def pagerank_cost(x: Inputs) -> Cost:
    return Cost(2 * x["E"].nnz, ENTRY_BYTES * x["E"].nnz + 2 * 8 * x["E"].shape[0])


def spmm_cost(x: Inputs) -> Cost:
    return Cost(2 * x["E"].nnz * x["X0"].shape[1], ENTRY_BYTES * x["E"].nnz + 3 * x["X0"].nbytes)


def spgemm_cost(x: Inputs) -> Cost:
    return Cost(2 * x["A"].nnz * inputs.ENTRIES_PER_ROW, 3 * ENTRY_BYTES * x["A"].nnz)


def factorization_cost(x: Inputs) -> Cost:
    return Cost(6 * x["R"].nnz * x["P0"].shape[1], ENTRY_BYTES * x["R"].nnz + 4 * x["P0"].nbytes)


def prefix_sum_cost(x: Inputs) -> Cost:
    return Cost(x["x"].size, 2 * x["x"].nbytes)


def cholesky_cost(x: Inputs) -> Cost:
    return Cost(len(x["A"]) ** 3 / 3, x["A"].nbytes)


LIBRARIES = ("numpy", "torch", "dask")
MATMUL = Workload(
    "matmul", inputs.matmul, 1, (*LIBRARIES, "scalapack"), product_cost, aim=1, tuning_scale=0.1
)

DENSE = [
    MATMUL,
    Workload("min_plus", inputs.min_plus, 3, ("numba",), min_plus_cost, aim=2.5),
    Workload("regression", inputs.regression, 10, LIBRARIES, regression_cost, aim=1.5),
    Workload("mlp", inputs.mlp, 2, LIBRARIES, mlp_cost, single=True, aim=1.8),
    Workload("jacobi", inputs.jacobi, 30, ("numba", "numpy"), stencil_cost, aim=1.1),
]

MKL = ("torch", "scipy")
SPARSE = [
    Workload("pagerank", inputs.pagerank, 15, (*MKL, "numba"), pagerank_cost, aim=1.3),
    Workload("spmm", inputs.spmm, 3, MKL, spmm_cost, aim=2),
    Workload("spgemm", inputs.spgemm, 3, ("scipy", "torch"), spgemm_cost, aim=2),
    Workload("factorization", inputs.factorization, 3, MKL, factorization_cost, aim=2),
]

IN_ORDER = [
    Workload("prefix_sum", inputs.prefix_sum, 10, ("c",), prefix_sum_cost),
    Workload("gauss_seidel", inputs.gauss_seidel, 20, ("c",), stencil_cost),
    Workload("cholesky", inputs.cholesky, 5, ("c",), cholesky_cost),
]


def loop_nest(order: str) -> str:
    return "".join(f"{'  ' * depth}for {i} = 0, n-1 do\n" for depth, i in enumerate(order, 1))


def matmul_variants() -> list[Workload]:
    plain = replace(MATMUL, base="matmul", peers=("numpy",))
    in_float = {"tensor*(": "tensor*[Float]("}
    transposed = {"tn": {"X[i,k]": "X[k,i]"}, "nt": {"B[k,j]": "B[j,k]"}}
    transposed["tt"] = transposed["tn"] | transposed["nt"]
    return [
        replace(plain, name="matmul_float", maker=inputs.matmul_float, single=True, edits=in_float),
        *(
            replace(
                plain,
                name=f"matmul_{code}",
                edits=edits,
                peer_arguments={"flip_x": code[0] == "t", "flip_b": code[1] == "t"},
            )
            for code, edits in transposed.items()
        ),
        *(
            replace(plain, name=f"matmul_{order}", edits={loop_nest("ijk"): loop_nest(order)})
            for order in map("".join, permutations("ijk"))
        ),
    ]


VARIANTS = matmul_variants()
