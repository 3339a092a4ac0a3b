"""PyTorch on the CPU: eager, without autograd, and with its fused and in-place operations."""

import re
import warnings

import numpy as np
import torch

from peers import Array, Steps


def prepare(threads: int) -> str:
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    warnings.filterwarnings("ignore", message="Sparse")
    blas = re.search(r"BLAS_INFO=(\w+)", torch.__config__.show())
    vectors = torch.backends.cpu.get_cpu_capability()
    return f"PyTorch {torch.__version__}, {blas[1] if blas else 'unknown BLAS'}, {vectors} kernels"


def csr(matrix: Array) -> Array:
    """Keeps SciPy's 32-bit indices, which MKL takes without converting them."""
    parts = (torch.tensor(part) for part in (matrix.indptr, matrix.indices, matrix.data))
    return torch.sparse_csr_tensor(*parts, size=matrix.shape)


def matmul(A: Array, B: Array) -> Steps:
    x, spare, b = map(torch.tensor, (A, A, B))
    while True:
        x, spare = torch.mm(x, b, out=spare), x
        yield x


def product(A: Array, B: Array) -> Steps:
    x, b = torch.tensor(A), torch.from_numpy(B)
    c = x.new_empty(len(x), b.shape[1])
    corner, fed_back = c[0, 0], x[0, 0]
    while True:
        torch.mm(x, b, out=c)
        torch.tanh(corner, out=fed_back)
        yield c


def gram(A: Array) -> Steps:
    x = torch.tensor(A)
    while True:
        c = x.T @ x
        x[0, 0] = torch.tanh(c[0, 1])
        yield c


def batched(A: Array, B: Array) -> Steps:
    x, spare, b = torch.tensor(A), torch.tensor(A), torch.from_numpy(B)
    while True:
        x, spare = torch.bmm(x, b, out=spare), x
        yield x


def regression(X: Array, y: Array) -> Steps:
    x, target = torch.from_numpy(X), torch.from_numpy(y)
    theta = x.new_zeros(x.shape[1])
    while True:
        yield theta.addmv_(x.T, torch.addmv(target, x, theta, beta=-1), alpha=-0.1 / len(x))


def mlp(X: Array, Y: Array, U0: Array, V0: Array) -> Steps:
    x, y, u, v = map(torch.tensor, (X, Y, U0, V0))
    h, dh = x.new_empty(2, len(x), len(v))
    rate = 0.01 / len(x)
    while True:
        torch.mm(x, u, out=h).tanh_()
        e = torch.addmm(y, h, v, beta=-1)
        torch.ops.aten.tanh_backward.grad_input(torch.mm(e, v.T, out=dh), h, grad_input=dh)
        v.addmm_(h.T, e, alpha=-rate)
        u.addmm_(x.T, dh, alpha=-rate)
        yield v


def pagerank(E: Array) -> Steps:
    n = E.shape[0]
    incoming, p = csr(E.T.tocsr()), torch.full((n,), 1 / n, dtype=torch.float64)
    restart = 0.15 * p
    while True:
        p = torch.addmv(restart, incoming, p, alpha=0.85)
        yield p


def spmm(E: Array, X0: Array) -> Steps:
    e, x, spare, restart = csr(E), *map(torch.tensor, (X0, X0, 0.1 * X0))
    while True:
        x, spare = torch.addmm(restart, e, x, alpha=0.9, out=spare), x
        yield x


def spgemm(A: Array) -> Steps:
    a, b, check = csr(A), csr(A), 0.0
    while True:
        values = (b @ a).values()
        check += float(values @ values)
        b.values().mul_(0.5)
        yield np.sqrt(check)


def factorization(R: Array, P0: Array, Q0: Array) -> Steps:
    r, p, q = csr(R), torch.tensor(P0), torch.tensor(Q0)
    # The errors always have R's pattern, so their transpose is one fixed permutation of them.
    numbered = R.copy()
    numbered.data = np.arange(R.nnz, dtype=np.float64)
    flipped = csr(numbered.T.tocsr())
    order = flipped.values().long()
    while True:
        e = torch.sparse.sampled_addmm(r, p, q.T, alpha=-1)
        p.addmm_(e, q, alpha=0.002)
        torch.index_select(e.values(), 0, order, out=flipped.values())
        yield q.addmm_(flipped, p, alpha=0.002)
