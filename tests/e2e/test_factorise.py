"""solve, cholesky, qr, eigh and svd in the reference interpreter, against numpy.linalg."""

import numpy as np
import pytest

from harness import assert_close

TYPES = {
    "Float": np.float32,
    "Double": np.float64,
    "ComplexFloat": np.complex64,
    "Complex": np.complex128,
}


def sample(rng, type_, *shape):
    real, imaginary = rng.standard_normal((2, *shape))
    return (real + 1j * imaginary if "Complex" in type_ else real).astype(TYPES[type_])


def assert_phase_is_fixed(vectors):
    for vector in vectors:
        large = vector[np.abs(vector) > 0.9 * np.abs(vector).max()]
        assert np.any((large.imag == 0) & (large.real > 0))


@pytest.mark.parametrize("type_", TYPES)
@pytest.mark.parametrize("n", [0, 1, 37])
def test_square(stag, rng, type_, n):
    program = stag(f"""
        input A: tensor*[{type_}](n,n); input B: tensor*[{type_}](n,k);
        var X = solve(A, B); var x = solve(A, B[:, 0]); var L = cholesky(A); var (w, V) = eigh(A);
        output X, x, L, w, V;""")
    root, b = sample(rng, type_, n, n), sample(rng, type_, n, 3)
    a = root @ root.conj().T + n * np.eye(n, dtype=root.dtype)
    result = program.interpret(A=a, B=b)
    assert_close(result["X"], np.linalg.solve(a, b))
    assert_close(result["x"], np.linalg.solve(a, b[:, 0]))
    assert_close(result["L"], np.linalg.cholesky(a))
    assert_close(result["w"], np.linalg.eigvalsh(a))
    assert_close(result["V"] * result["w"] @ result["V"].conj().T, a)
    assert_phase_is_fixed(result["V"].T)


@pytest.mark.parametrize("type_", TYPES)
@pytest.mark.parametrize(("n", "sides"), [(9, 0), (9, 20), (33, 1200), (130, 300)])
def test_solve_with_pivots_and_batches_of_sides(stag, rng, type_, n, sides):
    program = stag(f"""
        input A: tensor*[{type_}](n,n); input B: tensor*[{type_}](n,k);
        var X = solve(A, B); output X;""")
    a, b = sample(rng, type_, n, n), sample(rng, type_, n, sides)
    assert_close(program.interpret(A=a, B=b)["X"], np.linalg.solve(a, b))


@pytest.mark.parametrize("type_", TYPES)
@pytest.mark.parametrize("shape", [(40, 7), (7, 40), (0, 3), (3, 0)])
def test_rectangular(stag, rng, type_, shape):
    program = stag(f"""
        input A: tensor*[{type_}](n,m);
        var (Q, R) = qr(A); var (U, s, Vt) = svd(A);
        output Q, R, U, s, Vt;""")
    a = sample(rng, type_, *shape)
    result = program.interpret(A=a)
    q, r = np.linalg.qr(a)
    phases = np.diag(r) / np.abs(np.diag(r))
    assert_close(result["Q"], q * phases)
    assert_close(result["R"], r * phases.conj()[:, None])
    assert_close(result["s"], np.linalg.svd(a, full_matrices=False)[1])
    assert_close(result["U"] * result["s"] @ result["Vt"], a)
    assert_phase_is_fixed(result["Vt"])


@pytest.mark.parametrize(
    ("statement", "a", "message"),
    [
        ("var X = solve(A, A);", np.ones((3, 3)), "singular"),
        ("var X = solve(A, A[0:1, :]);", np.eye(3), "rows differ"),
        ("var X = cholesky(A);", -np.eye(3), "not positive definite"),
        ("var X = cholesky(A);", np.ones((3, 2)), "needs a square matrix"),
        ("var (w, X) = eigh(A);", np.full((3, 3), np.nan), "NaN"),
        ("var (U, s, X) = svd(A);", np.full((3, 3), np.inf), "infinity"),
    ],
)
def test_unfit_matrices_are_refused(stag, statement, a, message):
    result = stag(f"input A: tensor*(n,m);\n{statement}\noutput X;").interpret(A=a, status=1)
    assert "prog.tsl:2: error:" in result.stderr
    assert message in result.stderr


def test_nan_passes_through_direct_methods(stag):
    program = stag("input A: tensor*(n,n); var X = solve(A, A); var (Q, R) = qr(A); output X, R;")
    result = program.interpret(A=np.full((2, 2), np.nan))
    assert np.isnan(result["X"]).all()
    np.testing.assert_array_equal(result["R"], [[np.nan, np.nan], [0, np.nan]])
