"""The workloads at other sizes and shapes: skinny, ragged and batched."""

from dataclasses import replace

import inputs
from workloads import DENSE, SPARSE, Workload, gram_cost, product_cost

TABLE = {workload.name: workload for workload in DENSE + SPARSE}

# These two are never the best peer on one machine, and take longest.
DISTRIBUTED = ("dask", "scalapack")

PRODUCT = Workload("product", inputs.product, 1, ("numpy", "torch"), product_cost)
BATCHED = Workload("batched", inputs.batched, 1, ("numpy", "torch"), product_cost)
GRAM = Workload("gram", inputs.tall, 1, ("numpy", "torch"), gram_cost)
OBLONG_MIN_PLUS = replace(
    TABLE["min_plus"],
    edits={
        "A: tensor*(n,n)": "A: tensor*(m,n)",
        "tensor*(n,n) inf": "tensor*(m,n) inf",
        "i = 0, n-1": "i = 0, m-1",
    },
)
OBLONG_JACOBI = replace(
    TABLE["jacobi"], edits={"tensor*(n,n)": "tensor*(m,n)", "i = 1, n-2": "i = 1, m-2"}
)


def reshaped(workload: Workload, name: str, steps: int, **sizes: int) -> Workload:
    peers = tuple(peer for peer in workload.peers if peer not in DISTRIBUTED)
    return replace(
        workload, name=name, base=workload.program, steps=steps, peers=peers, sizes=sizes, aim=0.8
    )


def scaled(workload: Workload, scale: float) -> Workload:
    """Large inputs take long, so they meet only the first peer, which is the strongest."""
    other = reshaped(workload, f"{workload.name}@{scale:g}", workload.steps, **workload.sizes)
    return replace(other, scale=scale, peers=other.peers[:1] if scale > 1 else other.peers)


SHAPES = [
    reshaped(PRODUCT, "product_ragged", 3, m=1001, p=1013, n=997),
    reshaped(PRODUCT, "product_small", 1000, m=100, p=100, n=100),
    reshaped(PRODUCT, "product_tall", 8, m=200_000, p=64, n=10),
    reshaped(PRODUCT, "product_wide", 8, m=10, p=64, n=200_000),
    reshaped(PRODUCT, "product_deep", 8, m=20, p=300_000, n=20),
    reshaped(PRODUCT, "product_shallow", 8, m=3000, p=8, n=3000),
    reshaped(PRODUCT, "product_one_row", 20, m=1, p=3000, n=3000),
    reshaped(PRODUCT, "product_three_rows", 15, m=3, p=3000, n=3000),
    reshaped(PRODUCT, "product_thirty_rows", 5, m=30, p=3000, n=3000),
    reshaped(PRODUCT, "product_one_column", 20, m=3000, p=3000, n=1),
    reshaped(PRODUCT, "product_three_columns", 15, m=3000, p=3000, n=3),
    reshaped(GRAM, "gram_tall", 3, m=20_000, n=300),
    reshaped(GRAM, "gram_narrow", 8, m=500_000, n=20),
    reshaped(BATCHED, "batched_large", 5, b=32, m=200, n=200),
    reshaped(BATCHED, "batched_ragged", 8, b=2000, m=33, n=29),
    reshaped(BATCHED, "batched_tiny", 8, b=200_000, m=3, n=3),
    reshaped(BATCHED, "batched_rows", 15, b=1000, m=1, n=100),
    reshaped(OBLONG_MIN_PLUS, "min_plus_ragged", 4, m=701, n=613),
    reshaped(OBLONG_MIN_PLUS, "min_plus_tall", 6, m=300_000, n=14),
    reshaped(OBLONG_MIN_PLUS, "min_plus_two_rows", 15, m=2, n=3000),
    reshaped(TABLE["regression"], "regression_narrow", 10, n=2_000_000, d=5),
    reshaped(TABLE["regression"], "regression_wide", 10, n=50, d=200_000),
    reshaped(TABLE["regression"], "regression_ragged", 10, n=30_011, d=331),
    reshaped(TABLE["mlp"], "mlp_small_batch", 15, n=32, d=1024, h=2048, m=16),
    reshaped(TABLE["mlp"], "mlp_narrow", 8, n=200_000, d=10, h=20, m=1),
    reshaped(TABLE["mlp"], "mlp_ragged", 4, n=5003, d=203, h=509, m=11),
    reshaped(OBLONG_JACOBI, "jacobi_tall", 15, m=500_000, n=10),
    reshaped(OBLONG_JACOBI, "jacobi_wide", 15, m=10, n=500_000),
    reshaped(OBLONG_JACOBI, "jacobi_ragged", 30, m=1531, n=2039),
    reshaped(TABLE["spmm"], "spmm_narrow", 10, n=2**17, d=3),
    reshaped(TABLE["spmm"], "spmm_ragged", 3, n=30_011, d=203),
    reshaped(TABLE["factorization"], "factorization_narrow", 5, n=50_021, d=5),
]
