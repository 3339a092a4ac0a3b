"""The CP and Tucker samples, against the same methods in NumPy from the same start."""

import re

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from harness import ROOT, assert_close

CP, TUCKER, MASKED = (ROOT / f"samples/{name}.tsl" for name in ("cp", "tucker", "cp_masked"))
RANKS = "--ranks=3 --block=5"


def full(factors):
    modes = "ijkl"[: len(factors)]
    return np.einsum(",".join(m + "r" for m in modes) + "->" + modes, *factors)


def planted(rng, shape, rank, density=0.3):
    return [rng.uniform(0.5, 1.5, (n, rank)) * (rng.random((n, rank)) < density) for n in shape]


def noisy(rng, shape=(14, 11, 9)):
    return full(planted(rng, shape, 3, 0.5)) + rng.normal(size=shape) * (rng.random(shape) < 0.1)


def fit_of(x, model):
    known = ~np.isnan(x)
    return 1 - np.linalg.norm((x - model)[known]) / np.linalg.norm(x[known])


def factors_of(result, names="ABC"):
    return [result[names[0]] * result["weights"], *(result[name] for name in names[1:])]


def printed_fits(result):
    return [float(fit) for fit in re.findall(r"^sweep \d+ fit (\S+)$", result.stdout, re.MULTILINE)]


def least_squares_sweep(x, factors, ridge):
    for mode in range(3):
        first, second = (f for k, f in enumerate(factors) if k != mode)
        design = (first[:, None] * second).reshape(-1, first.shape[1])
        rows = np.moveaxis(x, mode, 0).reshape(x.shape[mode], -1)
        gram = design.T @ design + ridge * np.eye(design.shape[1])
        factors[mode] = np.linalg.solve(gram, design.T @ rows.T).T


@pytest.mark.parametrize("ridge", [0.0, 0.5])
def test_cp_is_alternating_least_squares(stag, compiled_layout, rng, ridge):
    x = noisy(rng)
    start = stag(CP).run(X=x, rank=4, sweeps=0)
    factors = [start[name] * np.cbrt(start["weights"]) for name in "ABC"]
    fits = []
    for _ in range(6):
        least_squares_sweep(x, factors, ridge)
        fits.append(fit_of(x, full(factors)))
    result = stag(CP).run(compiled_layout, X=x, rank=4, sweeps=6, ridge=ridge)
    assert_close(np.array(printed_fits(result)), fits, 1e-8)
    assert_close(result["fit"], fits[-1], 1e-8)
    assert_close(full(factors_of(result)), full(factors), 1e-7)
    assert (np.diff(result["weights"]) <= 0).all()
    for name in "ABC":
        assert_close(np.linalg.norm(result[name], axis=0), np.ones(4))


@pytest.mark.parametrize("nonnegative", [False, True])
def test_cp_recovers_planted_factors_and_stops(stag, rng, nonnegative):
    factors = planted(rng, (40, 35, 30), 5)
    result = stag(CP).run(X=full(factors), rank=5, nonnegative=nonnegative)
    pairs = zip(factors, "ABC", strict=True)
    cosines = np.prod([(f / np.linalg.norm(f, axis=0)).T @ result[name] for f, name in pairs], 0)
    assert cosines[linear_sum_assignment(-cosines)].min() > 0.999
    assert len(printed_fits(result)) < 50


def test_nonnegative_cp_reaches_a_constrained_minimum(stag, rng):
    x = noisy(rng)
    result = stag(CP).run(RANKS, X=x, rank=3, nonnegative=True, tolerance=1e-12)
    a, b, c = factors_of(result)
    assert min(a.min(), b.min(), c.min()) == 0
    slope = np.einsum("ijk,jr,kr->ir", full([a, b, c]) - x, b, c)
    assert np.abs(slope[a > 0]).max() < 1e-3
    assert slope.min() > -1e-3


@pytest.mark.parametrize("nonnegative", [False, True])
def test_cp_takes_more_components_than_the_tensor_needs(stag, nonnegative):
    x = np.zeros((3, 2, 1))
    x[1, 0, 0], x[2, 1, 0] = 3, 4
    result = stag(CP).run(X=x, rank=7, nonnegative=nonnegative)
    assert_close(full(factors_of(result)), x, 1e-4)


def test_damping_keeps_cp_stable_under_the_worst_lag(stag, rng, monkeypatch):
    x = noisy(rng)
    best = stag(CP).run(X=x, rank=3)["fit"]
    monkeypatch.setenv("STAG_STALE", "oldest")
    settings = {"X": x, "rank": 3, "staleness": 2, "sweeps": 150}
    for layout in ["", RANKS]:
        result = stag(CP).run(layout, **settings)
        assert result["fit"] > 0.99 * best
        assert_close(result["fit"], fit_of(x, full(factors_of(result))))
    plain = stag(CP).run(**settings, step=1.0, status=None)
    assert "error" in plain.stderr if plain.status else plain["fit"] < 0.5 * best


def tucker_model(result):
    return np.einsum("pqr,ip,jq,kr->ijk", *(result[name] for name in ("core", "U", "V", "W")))


def test_tucker_is_orthogonal_iteration(stag, compiled_layout, rng):
    x, ranks, ridge = noisy(rng), {"P": 4, "Q": 3, "R": 3}, 0.25
    start = stag(TUCKER).run(X=x, **ranks, sweeps=0)
    u, v, w = (start[name] for name in "UVW")

    def leading(y, count):
        return np.linalg.svd(y.reshape(len(y), -1))[0][:, :count]

    fits = []
    for _ in range(3):
        u = leading(np.einsum("ijk,jq,kr->iqr", x, v, w), 4)
        v = leading(np.einsum("ijk,ip,kr->jpr", x, u, w), 3)
        w = leading(np.einsum("ijk,ip,jq->kpq", x, u, v), 3)
        model = np.einsum("ijk,ai,bj,ck->abc", x, u @ u.T, v @ v.T, w @ w.T, optimize=True)
        fits.append(fit_of(x, model / (1 + ridge)))
    result = stag(TUCKER).run(compiled_layout, X=x, **ranks, sweeps=3, ridge=ridge)
    assert_close(np.array(printed_fits(result)), fits, 1e-8)
    assert_close(result["fit"], fits[-1], 1e-8)
    assert_close(tucker_model(result), model / (1 + ridge), 1e-8)
    for name in "UVW":
        assert_close(result[name].T @ result[name], np.eye(result[name].shape[1]))


@pytest.mark.parametrize("lag", ["oldest", None])
def test_tucker_with_stale_factors(stag, rng, monkeypatch, lag):
    x = noisy(rng)
    best = stag(TUCKER).run(X=x, rank=3)["fit"]
    if lag:
        monkeypatch.setenv("STAG_STALE", lag)
    result = stag(TUCKER).run(RANKS, X=x, rank=3, staleness=2)
    assert result["fit"] > 0.99 * best
    assert_close(result["fit"], fit_of(x, tucker_model(result)))


@pytest.mark.parametrize(("layout", "length", "nonnegative"), [("", 1, True), (RANKS, 4, False)])
def test_masked_cp_fills_the_gaps(stag, rng, layout, length, nonnegative):
    truth = full([rng.random((n, 2)) ** 3 + 0.05 for n in (9, 8, 7, length)])
    x = np.where(rng.random(truth.shape) < 0.2, np.nan, truth)
    result = stag(MASKED).run(layout, X=x, rank=2, sweeps=120, nonnegative=nonnegative)
    assert_close(result["filled"], truth, 1e-3)
    assert_close(result["filled"][x == x], x[x == x], 0)
    assert_close(result["fit"], fit_of(x, full(factors_of(result, "ABCD"))))
    assert printed_fits(result)[-1] == result["fit"]


@pytest.mark.parametrize(
    ("sample", "value", "settings", "message"),
    [
        (CP, np.nan, {}, "use cp_masked.tsl"),
        (CP, 0, {}, "only zeros"),
        (CP, 1, {"rank": 0}, "rank must be"),
        (CP, 1, {"ridge": -1.0}, "must not be negative"),
        (TUCKER, np.inf, {}, "an infinity"),
        (TUCKER, 1, {"P": 4}, "the length of its mode"),
        (TUCKER, 1, {"P": 3, "Q": 1, "R": 2}, "the product of the other two"),
        (MASKED, np.nan, {}, "only zeros and NaNs"),
    ],
)
def test_refusals(stag, sample, value, settings, message):
    x = np.full((3,) * (4 if sample == MASKED else 3), float(value))
    assert message in stag(sample).run(X=x, **settings, status=1).stderr
