"""Sparsity-aware exchange, and traffic between nodes."""

import itertools

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.csgraph import maximum_bipartite_matching

from harness import assert_close

SPMM = """
input A: tensor*(n)(m);
input X: tensor*(m,d);
var Y = A @ X;
output Y;
"""

# Operands on both sides of the matrix and on neither, other monoids, and rows in any mode.
MIXED = """
input A: tensor*(n)(m);
input u: tensor*(n);
input W: tensor*(d,m);
input scale: tensor*(d);
var near = tensor*(m) inf;
var Z = tensor*(d,n) 1.0;
for i = 0, n-1 do for j = 0, m-1 do
  if (A[i,j] != 0.0) near[j] = min(near[j], u[i] + A[i,j]);
for i = 0, n-1 do for j = 0, m-1 do for c = 0, d-1 do
  if (A[i,j] != 0.0) Z[c,i] = max(Z[c,i], A[i,j] * W[c,j] * scale[c] - u[i]);
var lower = tensor*(n) 0.0;
for i = 0, n-1 do for j = 0, m-1 do
  if (j < i) lower[i] += A[i,j] * near[j];
output near, Z, lower;
"""

ITERATION = """
param steps = 3;
input A: tensor*(n)(n);
input X0: tensor*(n,d);
var X = X0;
var B = A;
for step = 1, steps do {
  X = A.t @ X + B @ X;
  B = 0.5 * B;
}
output X;
"""


def power_law(rng, rows, columns, entries):
    i, j = ((size * rng.random(entries) ** 3).astype(int) for size in (rows, columns))
    i, j = rng.permutation(rows)[i], rng.permutation(columns)[j]
    return sp.csr_array((rng.uniform(1, 2, entries), (i, j)), shape=(rows, columns))


def off_diagonal_blocks(a, edge):
    starts = range(0, a.shape[0], edge)
    return [a[p : p + edge, q : q + edge] for p, q in itertools.permutations(starts, 2)]


def test_an_arrow_matrix_sends_two_rows_for_each_rank(stag, rng):
    n, d = 10_000, 4
    a = sp.eye_array(n, format="lil")
    a[0, :] = a[:, 0] = 2.0
    x = rng.normal(size=(n, d))
    result = stag(SPMM).run("--ranks=8 --block=1250", A=a.tocsr(), X=x, stats=True)
    assert_close(result["Y"], a @ x)
    assert (result.stats["rows_exchanged"], result.stats["bytes_sent"]) == (14, 14 * d * 8)


def test_each_scheme_sends_what_it_should(stag, rng):
    n, d, edge = 1200, 3, 300
    a, x = power_law(rng, n, n, 3000), rng.normal(size=(n, d))
    blocks = off_diagonal_blocks(a, edge)
    rows = {
        "full": len(blocks) * edge,
        "rows": sum(len(set(block.indices)) for block in blocks),
        "cover": sum((maximum_bipartite_matching(block) >= 0).sum() for block in blocks),
    }
    assert rows["cover"] < rows["rows"] < rows["full"]
    for scheme, expected in rows.items():
        options = f"--ranks=4 --block={edge} --exchange={scheme}"
        result = stag(SPMM).run(options, A=a, X=x, stats=True)
        assert_close(result["Y"], a @ x)
        assert result.stats["bytes_sent"] == expected * d * 8


def test_a_row_crosses_to_a_node_once(stag, rng):
    n, d, edge = 1200, 3, 200
    a, x = power_law(rng, n, n, 6000), rng.normal(size=(n, d))
    options = f"--ranks=6 --ranks-per-node=3 --block={edge} --exchange=rows"
    result = stag(SPMM).run(options, A=a, X=x, stats=True)
    assert_close(result["Y"], a @ x)
    crossing = sum(len(set(block.indices)) for block in off_diagonal_blocks(a, 3 * edge))
    assert result.stats["bytes_between_nodes"] == crossing * d * 8


@pytest.mark.parametrize(
    "options", ["--ranks=3 --threads=2", "--ranks=5 --ranks-per-node=2 --block=70"]
)
def test_any_monoid_and_any_operands(stag, rng, options):
    a = power_law(rng, 900, 700, 9000) + sp.eye_array(900, 700)
    u, w, scale = rng.normal(size=900), rng.normal(size=(5, 700)), rng.normal(size=5)
    result = stag(MIXED).run(options, A=a, u=u, W=w, scale=scale, stats=True)
    dense = a.toarray()
    near = np.where(dense != 0, u[:, None] + dense, np.inf).min(axis=0)
    terms = dense * (w * scale[:, None])[:, None, :] - u[:, None]
    assert_close(result["near"], near)
    assert_close(result["Z"], np.where(dense != 0, terms, 1.0).max(axis=2, initial=1.0))
    assert_close(result["lower"], np.tril(dense, -1) @ near)
    assert result.stats["rows_exchanged"] > 0


def test_the_plan_is_kept_while_the_pattern_stays(stag, rng):
    a, x = power_law(rng, 600, 600, 3000) / 20, rng.normal(size=(600, 2))
    options = "--ranks=4 --ranks-per-node=2 --block=150 --exchange=cover"
    result = stag(ITERATION).run(options, A=a, X0=x, stats=True)
    for step in range(3):
        x = a.T @ x + 0.5**step * (a @ x)
    assert_close(result["X"], x)
    assert result.stats["exchange_plans"] == 2 * 4  # On each rank, for A.t and for B.


def test_the_plan_is_rebuilt_when_the_pattern_changes(stag, rng):
    program = stag(ITERATION.replace("B = 0.5 * B", "B = B.t"))
    a, x = power_law(rng, 600, 600, 3000) / 20, rng.normal(size=(600, 2))
    result = program.run("--ranks=3 --block=200 --exchange=cover", A=a, X0=x, stats=True)
    assert_close(result["X"], program.interpret(A=a, X0=x)["X"])


def test_dense_blocks_and_partial_results_cross_between_nodes_once(stag, rng):
    program = stag("""
        input X: tensor*(n,d);
        input W: tensor(d,d);
        var H = tanh(X @ W);
        var G = H.t @ X;
        output G;
    """)
    x, w = rng.normal(size=(24000, 20)), rng.normal(size=(20, 20))
    result = program.run("--ranks=6 --ranks-per-node=3", X=x, W=w, stats=True)
    assert_close(result["G"], np.tanh(x @ w).T @ x)
    assert result.stats["bytes_sent"] == 2 * 5 * w.nbytes
    assert result.stats["bytes_between_nodes"] == 2 * w.nbytes


def test_ranks_share_the_combining_of_a_large_result(stag, rng):
    x = rng.normal(size=(12000, 380))
    program = stag("input X: tensor*(n,d); var G = tensor*(d,d) 1.0; G = G + X.t @ X; output G;")
    result = program.run("--ranks=4 --ranks-per-node=2", X=x, stats=True)
    assert_close(result["G"], 1 + x.T @ x)
    assert result.stats["bytes_sent"] == 3 * 380 * 380 * 8
    assert result.stats["bytes_between_nodes"] == 380 * 380 * 8


def test_no_cover_is_sought_where_it_could_save_little(stag, rng):
    a, x = sp.random_array((600, 600), density=0.1, rng=rng), rng.normal(size=(600, 40))
    result = stag(SPMM).run("--ranks=2", A=a, X=x, stats=True)
    assert_close(result["Y"], a @ x)
    assert result.stats["exchange_plans"] == 0
