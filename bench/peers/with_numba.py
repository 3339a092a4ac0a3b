"""Numba: loops under prange, in the order that vectorises, writing to reused buffers."""

from collections.abc import Callable

import numba
import numpy as np

from peers import Array, Steps

# Rows of the result that share a pass over a panel of B, and the rows in that panel.
ROW_BLOCK, PANEL = 32, 32

Kernel = Callable[..., None]
parallel: Callable[[Kernel], Kernel] = numba.njit(parallel=True, fastmath=True)


def prepare(threads: int) -> str:
    numba.set_num_threads(threads)
    return f"Numba {numba.__version__}, {numba.threading_layer()} threads"


@parallel
def min_plus_product(x: Array, b: Array, c: Array) -> None:
    """Takes four rows of B at a time, which spares three in four loads and stores of the result."""
    m, n = x.shape
    height = min(ROW_BLOCK, -(-m // numba.get_num_threads()))
    for block in numba.prange(-(-m // height)):
        top, bottom = block * height, min((block + 1) * height, m)
        c[top:bottom] = np.finfo(np.float64).max
        for panel in range(0, n, PANEL):
            for i in range(top, bottom):
                row = c[i]
                for k in range(panel, min(panel + PANEL, n), 4):
                    # Past the end, the last row is taken again, which does not change a minimum.
                    k1, k2, k3 = min(k + 1, n - 1), min(k + 2, n - 1), min(k + 3, n - 1)
                    x0, x1, x2, x3 = x[i, k], x[i, k1], x[i, k2], x[i, k3]
                    b0, b1, b2, b3 = b[k], b[k1], b[k2], b[k3]
                    for j in range(n):
                        row[j] = min(row[j], x0 + b0[j], x1 + b1[j], x2 + b2[j], x3 + b3[j])


@parallel
def relax(old: Array, u: Array) -> None:
    m, n = u.shape
    for i in numba.prange(1, m - 1):
        above, here, below, row = old[i - 1], old[i], old[i + 1], u[i]
        for j in range(n - 2):
            row[j + 1] = 0.25 * (above[j + 1] + below[j + 1] + here[j] + here[j + 2])


@parallel
def gather_ranks(starts: Array, sources: Array, weights: Array, p: Array, out: Array) -> None:
    for i in numba.prange(len(p)):
        total = 0.0
        for entry in range(starts[i], starts[i + 1]):
            total += weights[entry] * p[sources[entry]]
        out[i] = 0.85 * total + 0.15 / len(p)


def min_plus(A: Array, B: Array) -> Steps:
    x, spare = A.copy(), A.copy()
    while True:
        min_plus_product(x, B, spare)
        x, spare = spare, x
        yield x


def jacobi(A: Array) -> Steps:
    u, old = A.copy(), A.copy()
    while True:
        u, old = old, u
        relax(old, u)
        yield u


def pagerank(E: Array) -> Steps:
    incoming = E.T.tocsr()
    # Unsigned indices spare Numba its test for negative ones.
    starts, sources = incoming.indptr.astype(np.uint32), incoming.indices.astype(np.uint32)
    p, spare = np.full((2, E.shape[0]), 1 / E.shape[0])
    while True:
        gather_ranks(starts, sources, incoming.data, p, spare)
        p, spare = spare, p
        yield p
