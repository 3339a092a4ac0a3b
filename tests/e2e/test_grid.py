"""Cartesian grids over the modes of sparse tensors."""

import json

import numpy as np
import pytest
import scipy.sparse as sp

from harness import assert_close

SWEEP = """
param steps = 2;
input X: tensor*()(I,J,K);
input B0: tensor*(J,R);
input C0: tensor*(K,R);
var A = tensor*(I,R) 0.0;
var B = B0;
var C = C0;
for step = 1, steps do {
  A = tanh(einsum("ijk,jr,kr->ir", X, B, C));
  B = tanh(einsum("ijk,ir,kr->jr", X, A, C));
  C = tanh(einsum("ijk,ir,jr->kr", X, A, B));
}
output A, B, C;
"""

# Rows in any mode, other monoids, indices used as values, gathered and shifted operands, results
# that are scalars, small, sparse or over two modes, and factors that are constant or shared.
MIXED = """
input X: tensor*()(I,J,K,L);
input u: tensor*(I);
input V: tensor*(d,J);
input w: tensor*(K);
input bin: tensor*[Int](L);
var ones = tensor*(L) 1.0;
var top = tensor*(d,K) (-inf);
var total = 0.0;
var small = tensor(L) 0.0;
var counts = tensor*(5) 0.0;
var shifted = tensor*(J+1) 0.0;
for i = 0, I-1 do for j = 0, J-1 do for k = 0, K-1 do for l = 0, L-1 do for c = 0, d-1 do
  if (X[i,j,k,l] != 0.0) top[c,k] = max(top[c,k], X[i,j,k,l] * V[c,j] + u[i] * ones[l]);
for i = 0, I-1 do for j = 0, J-1 do for k = 0, K-1 do for l = 0, L-1 do
  if (X[i,j,k,l] != 0.0) total += X[i,j,k,l] * u[i] * w[k] * (j - k);
for i = 0, I-1 do for j = 0, J-1 do for k = 0, K-1 do for l = 0, L-1 do
  small[l] += X[i,j,k,l] * w[k];
for i = 0, I-1 do for j = 0, J-1 do for k = 0, K-1 do for l = 0, L-1 do
  if (X[i,j,k,l] != 0.0) counts[bin[l]] += w[k];
for i = 0, I-1 do for j = 0, J-1 do for k = 0, K-1 do for l = 0, L-1 do
  shifted[j+1] += X[i,j,k,l] * w[k];
var pairs = einsum("ijkl,k->ij", X, w);
var scaled = tensor*()(I,J,K,L) [ ((i,j,k,l), x * w[k]) | ((i,j,k,l),x) <- X ];
var back = einsum("ijkl,i->k", scaled, u);
output top, total, small, counts, shifted, pairs, back;
"""

POWER = """
input A: tensor*(n)(n);
input X0: tensor*(n,d);
var X = X0;
for step = 1, 2 do X = A.t @ (A @ X);
output X;
"""


class Tensor:
    """Distinct entries, with one in the last corner, in a FROSTT file."""

    def __init__(self, folder, rng, shape, indices):
        corner = np.array(shape)[:, None] - 1
        self.shape = shape
        self.indices = np.unique(np.hstack([np.array(indices), corner]), axis=1)
        self.values = rng.uniform(0.1, 0.2, self.indices.shape[1])
        self.path = folder / "x.tns"
        rows = np.column_stack([self.indices.T + 1, self.values])
        np.savetxt(self.path, rows, fmt=["%d"] * len(shape) + ["%.17g"])

    def contract(self, mode, factors):
        terms = self.values[:, None]
        for other, factor in enumerate(factors):
            terms = terms if other == mode else terms * factor[self.indices[other]]
        result = np.zeros((self.shape[mode], terms.shape[1]))
        np.add.at(result, self.indices[mode], terms)
        return result

    def ranks(self, grid):
        """The rank of each entry."""
        layers = [
            np.searchsorted(cuts, indices, side="right") - 1
            for cuts, indices in zip(grid["cuts"], self.indices, strict=True)
        ]
        return np.ravel_multi_index(layers, grid["shape"])


def uniform(rng, shape, entries):
    return [rng.integers(size, size=entries) for size in shape]


def sweep(stag, rng, x, *options, steps=2, rank=3, flags=()):
    """Runs SWEEP, checks a real run's factors, and returns the statistics."""
    factors = [rng.normal(size=(size, rank)) for size in x.shape]
    inputs = {"X": x.path, "B0": factors[1], "C0": factors[2], "steps": steps}
    if options[0].startswith("--simulate"):
        inputs |= {name: x.path.with_name(f"{name}.npy") for name in "ABC"}
        return stag(SWEEP).run("--threads=1", *options, stats=True, outputs=[], **inputs).stats
    result = stag(SWEEP, *flags).run("--threads=1", *options, stats=True, **inputs)
    for mode in list(range(3)) * steps:
        factors[mode] = np.tanh(x.contract(mode, factors))
    for name, factor in zip("ABC", factors, strict=True):
        assert_close(result[name], factor)
    return result.stats


def rows_that_travel(x, grid, owners, mode):
    """Pairs of a rank and a row that it touches but does not own."""
    rank, row = np.unique([x.ranks(grid), x.indices[mode]], axis=1)
    blocks = np.searchsorted(owners["cuts"][0], row, side="right") - 1
    return int((np.array(owners["owners"])[blocks] != rank).sum())


def imbalance(grid):
    return max(grid["entries_per_rank"]) / np.mean(grid["entries_per_rank"])


@pytest.mark.parametrize(
    "options",
    ["--ranks=1", "--ranks=2", "--ranks=3", "--ranks=5", "--ranks=7 --block=50"],
)
def test_a_sweep_gives_the_same_factors_on_any_ranks(stag, rng, tmp_path, options):
    shape = (900, 700, 400)
    stats = sweep(
        stag, rng, Tensor(tmp_path, rng, shape, uniform(rng, shape, 12000)), *options.split()
    )
    assert len(stats["grids"]) == (stats["ranks"] > 1)


@pytest.mark.parametrize("options", ["--recover --drill=1:14", "--memory=2M", "--device=gpu"])
def test_a_grid_works_after_a_death_in_little_memory_and_on_gpus(stag, rng, tmp_path, gpu, options):
    shape = (900, 700, 400)
    x = Tensor(tmp_path, rng, shape, uniform(rng, shape, 8000))
    flags = ["--target=cuda"] if "gpu" in options else []
    stats = sweep(stag, rng, x, "--ranks=4", *options.split(), steps=3, flags=flags)
    assert stats["rows_exchanged"] > 0


def test_only_touched_rows_travel_and_entries_move_once(stag, rng, tmp_path):
    shape, steps, rank = (6000, 6000, 6000), 3, 4
    x = Tensor(tmp_path, rng, shape, uniform(rng, shape, 40000))
    options = [f"--plan={tmp_path}/plan.json", "--ranks=8"]
    stats = sweep(stag, rng, x, *options, steps=steps, rank=rank)
    plan = json.loads((tmp_path / "plan.json").read_text())
    (grid,) = stats["grids"]
    assert plan["grids"] == [grid]
    assert grid["shape"] == [2, 2, 2]
    assert grid["entries_per_rank"] == np.bincount(x.ranks(grid)).tolist()
    assert stats["exchange_plans"] == 8

    # Each new factor is summed once and spread once, though two products read it.
    owners = {tensor["name"]: tensor for tensor in plan["tensors"]}
    a, b, c = (rows_that_travel(x, grid, owners[f"{'ABC'[m]}"], m) for m in range(3))
    rows = 2 * steps * (a + b + c) + b
    assert (stats["rows_exchanged"], stats["bytes_sent"]) == (rows, rows * rank * 8)
    assert plan["bytes_sent"] == stats["bytes_sent"]

    whole = sweep(stag, rng, x, "--simulate=8", "--exchange=full", steps=steps, rank=rank)
    assert stats["bytes_sent"] < 0.6 * whole["bytes_sent"]


def test_a_simulation_predicts_the_grid_and_its_bytes(stag, rng, tmp_path):
    shape = (3000, 2000, 500)
    x = Tensor(tmp_path, rng, shape, uniform(rng, shape, 20000))
    real, predicted = (
        sweep(stag, rng, x, ranks, "--ranks-per-node=3") for ranks in ("--ranks=6", "--simulate=6")
    )
    for key in ("grids", "tasks_per_rank", "bytes_sent", "bytes_between_nodes", "rows_exchanged"):
        assert predicted[key] == real[key]
    assert predicted["bytes_total"] == real["bytes_total"]


def test_the_grid_follows_the_shape_and_the_pattern(stag, rng, tmp_path):
    def shape_for(shape, indices):
        stats = sweep(stag, rng, Tensor(tmp_path, rng, shape, indices), "--simulate=8", rank=8)
        return stats["grids"][0]["shape"], stats["rows_exchanged"]

    flat = (40, 20000, 40)
    assert shape_for(flat, uniform(rng, flat, 60000))[0] == [1, 8, 1]
    i = rng.integers(4000, size=60000)
    band = [i, *(np.clip(i + rng.integers(-5, 6, size=i.size), 0, 3999) for _ in range(2))]
    shape, rows = shape_for((4000, 4000, 4000), band)
    assert (sorted(shape), rows < 4000) == ([1, 1, 8], True)


@pytest.mark.parametrize("skew", ["power law", "one slice", "clusters"])
def test_skewed_tensors_are_balanced(stag, rng, tmp_path, skew):
    shape, entries = (2000, 2000, 2000), 90000
    indices = np.array(uniform(rng, shape, entries))
    if skew == "power law":
        indices = (2000 * rng.random((3, entries)) ** 3).astype(int)
    elif skew == "one slice":
        indices[0, : entries * 2 // 3] = 7
    else:
        indices[:, : entries // 2] //= 10
    x = Tensor(tmp_path, rng, shape, indices)
    (grid,) = sweep(stag, rng, x, "--simulate=8", rank=16)["grids"]
    assert grid["entries_per_rank"] == np.bincount(x.ranks(grid)).tolist()
    assert len(grid["entries_per_rank"]) == 8
    assert imbalance(grid) < 1.25


@pytest.mark.parametrize(
    "options",
    ["--ranks=4 --ranks-per-node=2 --exchange=grid", "--ranks=3 --block=9 --exchange=rows"],
)
def test_any_statement_with_dense_operands(stag, rng, tmp_path, options):
    shape = (60, 50, 70, 20)
    x = Tensor(tmp_path, rng, shape, uniform(rng, shape, 6000))
    u, v, w = rng.normal(size=60), rng.normal(size=(2, 50)), rng.normal(size=70)
    bins = rng.integers(5, size=20)
    result = stag(MIXED).run(options, X=x.path, u=u, V=v, w=w, bin=bins, stats=True)
    (i, j, k, last), values = x.indices, x.values
    top = np.full((70, 2), -np.inf)
    np.maximum.at(top, k, (values * v[:, j] + u[i]).T)
    assert_close(result["top"], top.T)
    assert_close(result["total"], (values * u[i] * w[k] * (j - k)).sum())
    assert_close(result["small"], np.bincount(last, values * w[k]))
    assert_close(result["counts"], np.bincount(bins[last], w[k], minlength=5))
    assert_close(result["shifted"], np.bincount(j + 1, values * w[k]))
    assert_close(result["pairs"], sp.coo_array((values * w[k], (i, j))).toarray())
    assert_close(result["back"], np.bincount(k, values * w[k] * u[i]))
    assert len(result.stats["grids"]) >= 2  # One that cuts any mode, and one of X's own rows.


def test_a_matrix_gets_a_grid_where_that_sends_less_than_a_cover(stag, rng):
    a, x = sp.random_array((1200, 1200), density=0.03, rng=rng), rng.normal(size=(1200, 16))
    result = stag(POWER).run("--ranks=8 --threads=1", A=a, X0=x, stats=True)
    assert_close(result["X"], a.T @ (a @ (a.T @ (a @ x))))
    assert sorted(result.stats["grids"][0]["shape"]) == [2, 4]
    cover = stag(POWER).run("--simulate=8 --exchange=cover", A=a, X0=x, stats=True, outputs=[])
    assert result.stats["bytes_sent"] < 0.7 * cover.stats["bytes_sent"]


def test_the_earliest_failure_is_reported(stag, rng, tmp_path):
    program = stag("""
        input X: tensor*()(I,J,K);
        input place: tensor*[Int](K);
        input w: tensor*(J);
        var y = tensor*(J) 0.0;
        for i = 0, I-1 do for j = 0, J-1 do for k = 0, K-1 do
          if (X[i,j,k] != 0.0) y[j] += w[place[k]];
        output y;
    """)
    shape = (50, 60, 400)
    x = Tensor(tmp_path, rng, shape, uniform(rng, shape, 3000))
    place = 100 + np.arange(400)
    inputs = {"X": x.path, "place": place, "w": np.ones(60)}
    error = program.run("--ranks=4 --exchange=grid", status=1, **inputs).stderr
    assert f"index {place[x.indices[2, 0]]} " in error
