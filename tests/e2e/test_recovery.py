"""--recover: ranks die, and the answer is that of a run without faults."""

import os
import signal

import numpy as np
import pytest
import scipy.sparse

from campaign import (
    OPEN_MPI_5,
    PROGRAMS,
    Campaign,
    Fault,
    Trial,
    assert_same,
    make_inputs,
    open_mpi_5_over_tcp,
)
from harness import assert_close, execute

pytestmark = pytest.mark.skipif(os.environ.get("STAG_MPI") == "0", reason="built without MPI")

SIZE = 96


@pytest.fixture(scope="module")
def trials(stag):
    """trials(name, *flags) is a program of faults/ with its inputs, and its fault-free outcome."""
    known = {}

    def trial(name, *flags, size=SIZE, **parameters):
        key = (name, flags, size, *parameters.items())
        if key not in known:
            program = stag(PROGRAMS / f"{name}.tsl", *flags)
            made = Trial(program, **make_inputs(name, size), **parameters)
            known[key] = made, made.run(1)
        return known[key]

    return trial


def test_kills_at_random_moments(tmp_path):
    campaign = Campaign(tmp_path, 160)
    assert sum(campaign.run(seed).struck for seed in range(5)) > 0


@pytest.mark.parametrize(
    ("name", "drill"),
    [
        ("chain", "0:30,1:12"),
        ("stencil", "1:45,0:60"),
        ("sparse", "3:30,1:10"),
        ("delicate", "0:50,1:60"),
        ("saving", "0:5,3:2"),
    ],
)
def test_two_deaths_in_turn_lose_nothing(trials, name, drill):
    trial, expected = trials(name)
    outcome = trial.run(4, "--recover", f"--drill={drill}", "--block=40")
    assert_same(outcome, expected)
    assert outcome.stats["ranks_lost"] == 2
    assert outcome.stderr.count("going on") == 2
    assert len(outcome.stats["tasks_per_rank"]) == outcome.stats["ranks"] == 4


def test_chain_equals_numpy_when_one_rank_is_left(trials):
    trial, _ = trials("chain")
    a, b = make_inputs("chain", SIZE).values()
    c = a
    for _ in range(24):
        c = c @ b / SIZE + 0.5 * a.T
    outcome = trial.run(3, "--recover", "--drill=0:20,1:12")
    assert outcome.stats["ranks_lost"] == 2
    assert_close(outcome.outputs["C"], c)


ROWS = """
param steps = 20;
var X = tensor*(480, 40) (random());
for step = 1, steps do X = tanh(X) + 0.1 * step;
output X;
"""


def test_only_what_was_lost_is_computed_again(stag):
    # Each row depends on itself alone, so the dead rank's quarter is all that can be wanted.
    trial = Trial(stag(ROWS))
    expected = trial.run(4, "--block=40")
    # A rank that has run ahead of the others loses its lead as well, which is a matter of timing.
    for point in range(22, 12, -1):
        outcome = trial.run(4, "--block=40", "--recover", f"--drill=2:{point}")
        assert np.array_equal(outcome.outputs["X"], expected.outputs["X"])
        if 0 < outcome.stats["recomputed_tasks"] <= 3 * point:
            return
    pytest.fail("more than the three blocks of the dead rank were computed again each time")


def test_memory_stays_flat(trials):
    peaks = []
    for steps in (100, 1200):
        trial, _ = trials("chain", size=200, steps=steps)
        stats = trial.run(2, "--recover").stats
        assert stats["recomputed_tasks"] == 0
        peaks.append(stats["peak_block_bytes"])
    assert stats["frontiers"] > 2
    # At most the old frontier and the new, each with a replica, come on top of a run's own blocks.
    assert max(peaks) <= trial.run(2).stats["peak_block_bytes"] + 4 * 200 * 200 * 8


def test_a_frozen_rank_is_given_up(trials):
    trial, expected = trials("chain", steps=5000)
    freeze = Fault([1], after="step 2 ", number=signal.SIGSTOP)
    outcome = trial.run(3, "--recover", "--patience=3", faults=[freeze])
    assert_same(outcome, expected)
    assert "lost rank 1" in outcome.stderr


def test_a_busy_host_is_not_taken_for_dead(stag):
    program = stag("""
        var X = tensor*(100, 100) 1.0;
        var x = +/X;
        var t = clock();
        for i = 1, 200000000 do x = sqrt(x + i);
        output x;
    """)
    assert program.run("--ranks=2 --recover --patience=1", stats=True).stats["ranks_lost"] == 0


def test_a_death_before_the_ranks_have_met(trials):
    trial, expected = trials("chain")
    assert_same(trial.run(3, "--recover", faults=[Fault([2], early=True)]), expected)


def test_losing_a_block_and_its_replica_starts_again(trials):
    trial, expected = trials("chain", steps=5000)
    outcome = trial.run(3, "--recover", "--block=32", faults=[Fault([0, 1], after="step 900 ")])
    assert_same(outcome, expected)
    assert "starting again" in outcome.stderr


def test_losing_every_rank_is_an_error(trials):
    trial, _ = trials("chain")
    outcome = trial.run(2, "--recover", "--drill=0:10,1:1")
    assert outcome.status == 1
    assert "error:" in outcome.stderr
    assert outcome.outputs == {}


def test_an_error_on_the_dead_rank_is_still_reported(stag):
    # Nothing uses the faulty rows: they are overwritten before the rank dies.
    program = stag("""
        input pick: tensor*[Int](n);
        var table = tensor*(n) 1.0;
        var X = tensor*(n) 0.0;
        for i = 0, n-1 do X[i] = table[pick[i]];
        for step = 1, 4 do for i = n/2, n-1 do X[i] = step;
        output X;
    """)
    pick = np.arange(64)
    pick[60] = 64
    layouts = [f"--ranks=2 --block=16 --recover --drill=1:{point}" for point in (3, 4, 5)]
    messages = [program.run(layout, status=1, pick=pick).stderr for layout in layouts]
    assert all(message.count("prog.tsl:5: error:") == 1 for message in messages)
    assert any("lost rank 1" in message for message in messages)


def test_an_output_may_replace_its_input(stag, tmp_path):
    program = stag("input A: tensor*(n,n); var B = A @ A; output B; var C = B @ A; output C;")
    a = np.arange(1600.0).reshape(40, 40)
    np.save(tmp_path / "a.npy", a)
    files = [f"A={tmp_path}/a.npy", f"B={tmp_path}/a.npy"]
    result = program.run("--ranks=3 --block=10 --recover --drill=0:4", *files, outputs=["C"])
    assert "lost rank 0" in result.stderr
    assert_close(np.load(tmp_path / "a.npy"), a @ a)
    assert_close(result["C"], a @ a @ a)


def test_an_input_that_has_changed_is_not_read_again(stag):
    trial = Trial(stag(PROGRAMS / "chain.tsl"), **make_inputs("chain", SIZE), steps=5000)
    other = trial.folder / "other.npy"
    np.save(other, np.zeros((SIZE, SIZE)))
    fault = Fault([1], after="step 2 ", action=lambda: other.replace(trial.folder / "B.npy"))
    outcome = trial.run(3, "--recover", faults=[fault])
    assert outcome.status == 1
    assert "B.npy has changed since it was first read" in outcome.stderr
    assert outcome.outputs == {}


def test_sparse_formats_and_outputs(stag, rng, tmp_path):
    program = stag("""
        format csc(i, j) = (j: dense, i: compressed);
        input G: tensor*(n)(n);
        var S = tensor*(n,n) as csc G;
        for step = 1, 6 do S = 0.5 * S + G.t;
        output S;
    """)
    g = scipy.sparse.random_array((200, 200), density=0.05, rng=rng).tocsr()
    layout = "--ranks=4 --block=50 --recover --drill=1:6,0:1"
    result = program.run(layout, f"S={tmp_path}/s.npz", outputs=[], G=g)
    assert result.stderr.count("going on") == 2
    saved = scipy.sparse.load_npz(tmp_path / "s.npz").toarray()
    assert_close(saved, (g / 64 + (2 - 1 / 32) * g.T).toarray())


def test_blocks_on_a_gpu(trials, gpu):
    trial, expected = trials("chain", "--target=cuda", size=24, steps=8)
    outcome = trial.run(3, "--recover", "--device=gpu", "--block=8", "--drill=0:9,2:5")
    assert_same(outcome, expected)
    assert outcome.stats["ranks_lost"] == 2
    assert outcome.stats["device_tasks"] > 0


def test_blocks_on_disk(trials):
    trial, expected = trials("chain", size=700, steps=4)
    outcome = trial.run(3, "--recover", "--memory=3M", "--drill=1:9")
    assert_same(outcome, expected)
    assert outcome.stats["ranks_lost"] == 1
    assert outcome.stats["spilled_bytes"] > 0


def test_with_checkpoints_and_reports(trials, tmp_path):
    trial, expected = trials("sparse")
    options = [f"--checkpoint={tmp_path}/saved", "--checkpoint-every=0.01", "--profile"]
    options += [f"--trace={tmp_path}/trace.json", f"--plan={tmp_path}/plan.json"]
    outcome = trial.run(3, "--recover", "--drill=0:60", *options)
    assert_same(outcome, expected)
    assert outcome.stats["ranks_lost"] == 1


def test_stale_reads(stag):
    program = stag("""
        var X = tensor*(120, 4) 0.0;
        var M = tensor*(120, 120) (0.5 / 120);
        for step = 1, 150 do X = M @ stale(X, 2) + 1.0;
        output X;
    """)
    result = program.run("--ranks=3 --block=40 --recover --drill=1:100", stats=True)
    assert result.stats["ranks_lost"] == 1
    assert_close(result["X"], np.full((120, 4), 2.0), 1e-9)


def test_under_the_launcher_itself(trials):
    trial, expected = trials("stencil")
    launcher = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--enable-recovery"]
    if "Open MPI) 4" not in execute("mpirun", "--version").stdout.replace("OpenRTE", "Open MPI"):
        pytest.skip("these are Open MPI 4's options")
    outcome = trial.run(3, "--recover", "--drill=0:70", launcher=launcher)
    assert_same(outcome, expected)
    assert outcome.stats["ranks_lost"] == 1


@pytest.mark.parametrize(("name", "drill"), [("chain", "0:30,1:12"), ("sparse", "3:30,1:10")])
def test_open_mpi_5_over_tcp(trials, monkeypatch, name, drill):
    if not (OPEN_MPI_5 / "bin/mpirun").exists():
        pytest.skip(f"there is no Open MPI 5 in {OPEN_MPI_5}")
    trial, expected = trials(name)
    for variable, value in open_mpi_5_over_tcp().items():
        monkeypatch.setenv(variable, value)
    monkeypatch.delenv("OMPI_MCA_oob_tcp_if_include")
    outcome = trial.run(4, "--recover", f"--drill={drill}")
    assert_same(outcome, expected)
    assert outcome.stats["ranks_lost"] == 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--patience=3", "--patience needs --recover"),
        ("--recover --drill=0", "--drill takes RANK:COUNT"),
        ("--recover --drill=0:0", "--drill takes RANK:COUNT"),
        ("--recover --drill=1:5", "with ranks below 1"),
        ("--recover --drill=0:5,", "--drill takes RANK:COUNT"),
    ],
)
def test_wrong_usage(stag, words, message):
    assert message in stag(ROWS).run(words, status=2).stderr


def test_work_by_element_gives_the_same_bits_however_it_is_cut(stag, rng):
    # Recovery relies on this when it keeps the neighbours of a region that it computes again.
    program = stag("""
        input A: tensor*(n,n);
        var F = A.toFloat;
        var B = exp(A) * A + tanh(A) / log(A + 2) - A * sqrt(A);
        var G = exp(F) * F + tanh(F) * log(F + 2);
        var Z = complex(A, A.t) * complex(A.t, A) / complex(A, 1.0) + abs(complex(A, A));
        var S = A;
        for i = 1, n-2 do
          for j = 1, n-2 do
            S[i,j] = 0.3 * A[i-1,j] + 0.7 * A[i+1,j] * A[i,j-1] + A[i,j+1] / 3;
        var R = tensor*(n) 0.0;
        for i = 0, n-1 do {
          var x = 0.0;
          for j = 0, n-1 do x = 0.5 * x + A[i,j] * A[j,i];
          R[i] = x;
        }
        output B, G, Z, S, R;
    """)
    assert ".unsteady" not in program.emit("c")
    a = rng.random((37, 37))
    whole = program.run("--threads=1", A=a)
    for layout in ("--block=1", "--block=3", "--block=10 --threads=2"):
        cut = program.run(layout, A=a)
        for name, value in whole.outputs.items():
            np.testing.assert_array_equal(cut[name], value, err_msg=f"{name} with {layout}")


@pytest.mark.parametrize("value", ["sin(A)", "pow(A, 1.7)", "exp(complex(A, A))", "A @ A", "+/A"])
def test_other_work_is_known_to_depend_on_the_cuts(stag, value):
    assert ".unsteady" in stag(f"input A: tensor*(n,n); var B = {value}; output B;").emit("c")
