"""Sparse temporaries that exist one strip at a time, and sparse results that threads share."""

import numpy as np
import pytest
import scipy.sparse as sp

from harness import assert_close

LAYOUTS = ["--threads=1", "--threads=3", "--ranks=2 --threads=1", "--block=700 --threads=2"]

DESCENT = """
input R: tensor*(n)(m);
input P0: tensor*(n,d);
input Q0: tensor*(m,d);
var (P, Q) = (P0, Q0);
for step = 1, 2 do {
  var guess = P @ Q.t;
  var E = tensor*(n)(m) [ ((i,j), r - guess[i,j]) | ((i,j),r) <- R ];
  P = P + 0.01 * (E @ Q);
  Q = Q + 0.01 * (E.t @ P);
}
output P, Q;
"""

# Repeats, zeros, rows out of order, empty strips, and formats with no dense level.
PASSED_ON = """
format coo(i, j) = (i: compressed, j: singleton);
input A: tensor*(n)(n);
input x: tensor*(n);
var C = A @ A;
var energy = +/(C * C);
var D = tensor*(n,n) as coo [ ((i,(7*j)%n), floor(a)) | ((i,j),a) <- A, i < n/3 ];
var y = D @ x;
var F = tensor*()(n,n) [ ((i,j), a - x[j]) | ((i,j),a) <- A ];
var top = tensor*(n) (-inf);
for i = 0, n-1 do for j = 0, n-1 do if (F[i,j] != 0.0) top[i] = max(top[i], F[i,j]);
output energy, y, top;
"""

STORED = """
input A: tensor*(n)(n);
input x: tensor*(n);
var C = A @ A;
var y = C @ x;
var T = A.t;
var z = x;
for step = 1, 20 do z = 0.1 * (A.t @ z);
var w = T @ y;
var u = C.t @ w;
output y, z, w, u;
"""


def scattered(rng, rows, columns, entries):
    i = (rows * rng.random(entries) ** 2).astype(int)
    j = rng.integers(columns, size=entries)
    return sp.csr_array((rng.uniform(0.5, 1.5, entries), (i, j)), shape=(rows, columns))


@pytest.mark.parametrize("options", LAYOUTS)
def test_errors_are_never_stored_whole(stag, rng, options):
    r = scattered(rng, 3000, 2500, 60000)
    p, q = rng.random((3000, 5)) / 3, rng.random((2500, 5)) / 3
    program = stag(DESCENT)
    result = program.run(options, R=r, P0=p, Q0=q, stats=True)
    i, j = r.tocoo().coords
    for _ in range(2):
        e = sp.csr_array((r.data - (p[i] * q[j]).sum(axis=1), (i, j)), shape=r.shape)
        p = p + 0.01 * (e @ q)
        q = q + 0.01 * (e.T @ p)
    assert_close(result["P"], p)
    assert_close(result["Q"], q)
    assert "E then exists only one strip at a time" in program.explain()
    if options == "--threads=1":
        assert result.stats["peak_block_bytes"] < 12 * r.nnz + 4 * (p.nbytes + q.nbytes)


@pytest.mark.parametrize("options", LAYOUTS)
def test_any_sparse_temporary(stag, rng, options):
    n = 3001
    a, x = scattered(rng, n, n, 30000), rng.normal(size=n)
    program = stag(PASSED_ON)
    result = program.run(options, A=a, x=x)
    i, j = a.tocoo().coords
    top = np.full(n, -np.inf)
    np.maximum.at(top, i, a.data - x[j])
    assert_close(result["energy"], ((a @ a).data ** 2).sum())
    assert_close(result["y"], np.bincount(i, np.floor(a.data) * (i < n // 3) * x[7 * j % n], n))
    assert_close(result["top"], top)
    assert "C then exists only one strip at a time" in program.explain()


def test_large_results_are_joined_by_threads_and_transposed_in_buckets(stag, rng):
    n = 140_000
    a, x = scattered(rng, n, n, 200_000), rng.normal(size=n)
    result = stag(STORED).run("--threads=3", A=a, x=x)
    y = a @ (a @ x)
    for _ in range(20):
        x = 0.1 * (a.T @ x)
    assert_close(result["y"], y)
    assert_close(result["z"], x)
    assert_close(result["w"], a.T @ y)
    assert_close(result["u"], a.T @ (a.T @ (a.T @ y)))
