"""Each sample runs as shipped, and its results are right."""

import numpy as np
import pytest

from harness import ROOT, assert_close

SAMPLES = ROOT / "samples"
# Those that take a file have their tests in test_decompose.py.
SELF_CONTAINED = sorted(
    path for path in SAMPLES.glob("*.tsl") if "\ninput " not in path.read_text()
)


@pytest.mark.parametrize("path", SELF_CONTAINED, ids=lambda path: path.stem)
def test_runs_without_arguments(stag, path):
    program = stag(path)
    result = program.run(outputs=[])
    assert result.stderr == ""
    assert all(name in result.stdout for name in program.output_names)


def test_matmul(stag, layout):
    i, j = np.indices((23, 23))
    result = stag(SAMPLES / "matmul.tsl").run(layout, n=23)
    assert_close(result["C"], (1 / (1 + i + j)) @ ((i - j) / 23))
    assert result.stdout.count("GFLOP/s") == 1


def test_regression_recovers_exact_weights(stag, layout):
    result = stag(SAMPLES / "regression.tsl").run(layout, n=200, d=6, noise=0.0)
    assert_close(result["theta"], np.arange(1.0, 7.0), 1e-7)
    assert result["steps"] < 1000


def test_regression_leaves_the_noise(stag):
    result = stag(SAMPLES / "regression.tsl").run()
    assert_close(result["theta"], np.arange(1.0, 21.0), 1e-4)
    assert result["residual"] == pytest.approx(0.1, rel=0.02)


@pytest.mark.parametrize("options", ["", "--ranks=2 --block=1000"])
def test_neural_network_learns_the_circle(stag, rng, options):
    result = stag(SAMPLES / "neural_network.tsl").run(options)
    points = np.column_stack([rng.uniform(-2, 2, (5000, 2)), np.ones(5000)])
    guesses = np.tanh(points @ result["U"]) @ result["v"] > 0
    accuracy = np.mean(guesses == ((points[:, :2] ** 2).sum(axis=1) < 2.5))
    assert accuracy > 0.95
    assert result["accuracy"] == pytest.approx(accuracy, abs=0.02)
    assert result["U"].dtype == np.float32


def test_kmeans_finds_the_places(stag, layout):
    result = stag(SAMPLES / "kmeans.tsl").run(layout, n=200, k=4, spread=0.5)
    assert_close(result["label"], np.arange(200) % 4)
    assert_close(result["centre"], [[10.0, 0], [0, 10], [-10, 0], [0, -10]], 0.03)


def test_heat(stag, layout):
    plate = np.zeros((17, 17))
    plate[0] = 100
    for _ in range(30):
        around = plate[:-2, 1:-1] + plate[2:, 1:-1] + plate[1:-1, :-2] + plate[1:-1, 2:]
        plate[1:-1, 1:-1] += 0.2 * (around - 4 * plate[1:-1, 1:-1])
    result = stag(SAMPLES / "heat.tsl").run(layout, n=17, steps=30)
    assert_close(result["T"], plate)
    assert_close(result["mean"], plate.mean())


def test_heat_refuses_an_unstable_step(stag):
    assert "unstable" in stag(SAMPLES / "heat.tsl").run(alpha=0.3, status=1).stderr
