"""NumPy on the OpenBLAS that it ships with, working in place wherever it can."""

import numpy as np
import threadpoolctl

from peers import Array, Steps


def prepare(threads: int) -> str:
    threadpoolctl.threadpool_limits(threads)
    blas = next(pool for pool in threadpoolctl.threadpool_info() if "numpy" in pool["filepath"])
    kernel = blas.get("architecture", "unknown")
    return f"NumPy {np.__version__}, {blas['internal_api']} {blas['version']}, {kernel} kernels"


def matmul(A: Array, B: Array, flip_x: bool = False, flip_b: bool = False) -> Steps:
    x, spare = A.copy(), A.copy()
    while True:
        x, spare = np.matmul(x.T if flip_x else x, B.T if flip_b else B, out=spare), x
        yield x


def product(A: Array, B: Array) -> Steps:
    x, c = A.copy(), np.empty((len(A), B.shape[1]))
    while True:
        np.matmul(x, B, out=c)
        x[0, 0] = np.tanh(c[0, 0])
        yield c


def gram(A: Array) -> Steps:
    x, c = A.copy(), np.empty((A.shape[1],) * 2)
    while True:
        np.matmul(x.T, x, out=c)
        x[0, 0] = np.tanh(c[0, 1])
        yield c


batched = matmul


def regression(X: Array, y: Array) -> Steps:
    theta = np.zeros(X.shape[1])
    while True:
        theta -= 0.1 / len(X) * ((X @ theta - y) @ X)
        yield theta


def mlp(X: Array, Y: Array, U0: Array, V0: Array) -> Steps:
    u, v, rate = U0.copy(), V0.copy(), 0.01 / len(X)
    h, dh = np.empty((2, len(X), len(v)), np.float32)
    while True:
        np.tanh(np.matmul(X, u, out=h), out=h)
        e = h @ v - Y
        np.matmul(e, v.T, out=dh)
        v -= rate * (h.T @ e)
        dh *= np.subtract(1, np.square(h, out=h), out=h)
        u -= rate * (X.T @ dh)
        yield v


def jacobi(A: Array) -> Steps:
    u, old = A.copy(), A.copy()
    while True:
        u, old = old, u
        inner = np.add(old[:-2, 1:-1], old[2:, 1:-1], out=u[1:-1, 1:-1])
        inner += old[1:-1, :-2]
        inner += old[1:-1, 2:]
        inner *= 0.25
        yield u
