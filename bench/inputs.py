"""Seeded inputs for the workloads. `scale` multiplies the work of one step.

Further arguments are the sizes at scale 1.
"""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import scipy.sparse
from numpy.random import Generator

# Arrays, dense or sparse, by the names that a program gives its inputs.
Inputs = dict[str, Any]
Maker = Callable[..., Inputs]

ENTRIES_PER_ROW = 16


def extent(full: int, scale: float, power: int = 1) -> int:
    """The size for `scale` times the work, where work grows as size ** power."""
    return max(min(full, ENTRIES_PER_ROW), round(full * float(scale ** (1 / power))))


def sparse_matrix(rows: Any, columns: Any, values: Any, n: int) -> Any:
    places = (rows.astype(np.int32), columns.astype(np.int32))
    return scipy.sparse.csr_array((values, places), shape=(n, n))


def uniform_matrix(rng: Generator, n: int) -> Any:
    rows = np.repeat(np.arange(n), ENTRIES_PER_ROW)
    return sparse_matrix(rows, rng.integers(0, n, rows.size), rng.random(rows.size), n)


def power_law_graph(rng: Generator, n: int) -> Any:
    """Transition probabilities. In and out, the k-th largest degree goes as k ** -(2/3)."""
    edges = ENTRIES_PER_ROW * n
    sources, targets = (
        rng.permutation(n)[(n * rng.random(edges) ** 3).astype(np.int64)] for _ in range(2)
    )
    graph = sparse_matrix(sources, targets, np.ones(edges), n)
    degree = np.diff(graph.indptr)
    graph.data = 1.0 / np.repeat(degree, degree)
    return graph


def matmul(rng: Generator, scale: float) -> Inputs:
    n = extent(4096, scale, 3)
    return {"A": rng.normal(size=(n, n)), "B": rng.normal(size=(n, n)) / np.sqrt(n)}


def matmul_float(rng: Generator, scale: float) -> Inputs:
    return {name: array.astype(np.float32) for name, array in matmul(rng, scale).items()}


def product(rng: Generator, scale: float, m: int, p: int, n: int) -> Inputs:
    m, p, n = (extent(size, scale, 3) for size in (m, p, n))
    return {"A": rng.normal(size=(m, p)), "B": rng.normal(size=(p, n)) / np.sqrt(p)}


def tall(rng: Generator, scale: float, m: int, n: int) -> Inputs:
    return {"A": rng.normal(size=(extent(m, scale), n))}


def batched(rng: Generator, scale: float, b: int, m: int, n: int) -> Inputs:
    b = extent(b, scale)
    rotations = np.linalg.qr(rng.normal(size=(b, n, n))).Q  # So that no number of steps overflows.
    return {"A": rng.normal(size=(b, m, n)), "B": 1.001 * np.ascontiguousarray(rotations)}


def min_plus(rng: Generator, scale: float, m: int = 1536, n: int = 1536) -> Inputs:
    m, n = extent(m, scale, 3), extent(n, scale, 3)
    return {"A": rng.random((m, n)), "B": rng.random((n, n))}


def regression(rng: Generator, scale: float, n: int = 100_000, d: int = 1000) -> Inputs:
    x = rng.normal(size=(extent(n, scale), d))
    x *= min(1, np.sqrt(len(x) / d))  # So that the descent converges.
    return {"X": x, "y": x @ rng.normal(size=d) + rng.normal(size=len(x))}


def mlp(rng: Generator, scale: float, **sizes: int) -> Inputs:
    n, d, h, m = ({"n": 16384, "d": 256, "h": 1024, "m": 16} | sizes).values()
    n = extent(n, scale)
    arrays = {
        "X": rng.normal(size=(n, d)),
        "Y": rng.normal(size=(n, m)),
        "U0": rng.normal(size=(d, h)) / np.sqrt(d),
        "V0": rng.normal(size=(h, m)) / np.sqrt(h),
    }
    return {name: array.astype(np.float32) for name, array in arrays.items()}


def jacobi(rng: Generator, scale: float, m: int = 4096, n: int = 4096) -> Inputs:
    return {"A": rng.normal(size=(extent(m, scale, 2), extent(n, scale, 2)))}


def pagerank(rng: Generator, scale: float) -> Inputs:
    return {"E": power_law_graph(rng, extent(2**20, scale))}


def spmm(rng: Generator, scale: float, n: int = 2**18, d: int = 64) -> Inputs:
    n = extent(n, scale)
    return {"E": power_law_graph(rng, n), "X0": rng.normal(size=(n, d))}


def spgemm(rng: Generator, scale: float) -> Inputs:
    return {"A": uniform_matrix(rng, extent(2**16, scale))}


def factorization(rng: Generator, scale: float, n: int = 2**17, d: int = 32) -> Inputs:
    n = extent(n, scale)
    return {"R": uniform_matrix(rng, n), "P0": rng.random((n, d)), "Q0": rng.random((n, d))}


def prefix_sum(rng: Generator, scale: float) -> Inputs:
    return {"x": rng.random(extent(10**7, scale))}


def gauss_seidel(rng: Generator, scale: float) -> Inputs:
    return {"A": rng.normal(size=(extent(2000, scale, 2),) * 2)}


def cholesky(rng: Generator, scale: float) -> Inputs:
    n = extent(1000, scale, 3)
    root = rng.normal(size=(n, n))
    return {"A": root @ root.T + n * np.eye(n)}


def saved(maker: Maker, scale: float, cache: Path, **sizes: int) -> Path:
    """The folder of these inputs, which appears whole the first time that it is asked for."""
    words = [maker.__name__, f"{scale:g}", *(f"{name}{size}" for name, size in sizes.items())]
    folder = cache / "inputs" / "-".join(words)
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder.parent) as temporary:
            (draft := Path(temporary) / "draft").mkdir()
            for name, array in maker(np.random.default_rng(0), scale, **sizes).items():
                if scipy.sparse.issparse(array):
                    scipy.sparse.save_npz(draft / f"{name}.npz", array, compressed=False)
                else:
                    np.save(draft / f"{name}.npy", array)
            if not folder.exists():
                draft.rename(folder)
    return folder


def load(folder: Path, *, mapped: bool = False) -> Inputs:
    """Mapped arrays cost nothing until they are read, which suits a look at their shapes."""
    return {
        path.stem: np.load(path, mmap_mode="r" if mapped else None)
        if path.suffix == ".npy"
        else scipy.sparse.load_npz(path)
        for path in folder.iterdir()
    }
