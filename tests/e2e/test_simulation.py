"""--simulate against real runs, the grids that it shows, what it assumes, and --plan."""

import json
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
import scipy.sparse

from harness import assert_close, execute
from simulation import PRODUCT, factors, simulate

MIXED = """
input A: tensor*(n,n);
input S: tensor*(n)(n);
input B: tensor*(n,f);
var Y = S @ B;
var X = A @ A;
for step = 1, 2 do {
  var old = X;
  for i = 1, n-2 do for j = 0, n-1 do X[i,j] = old[i-1,j] + old[i+1,j];
  X = S @ (S @ X.t);
}
var (Q, R) = qr(X);
println(+/R, X, Y);
output X, R;
"""

STEERED = """param mode = 0;
input x: tensor*(n);
var y = x;
var rounds = 0;
if (mode == 0) { while (+/(y * y) > 1e-9) { y = y / 2.0; for k = 1, 30 do y = y + x / k; } }
if (mode == 1) { while (rounds < 3 && +/y < 0.0) { y = y * y; rounds += 1; } }
if (mode == 2) { var done = false; while (!done) { y = y * y; if (+/y < 0.5) done = true; } }
if (mode == 3) { var k = (+/x).toInt; println(x[k+n], n / (k-1), (1.0 / (k-1)).toInt); }
if (mode == 4) { var z = tensor*((+/x).toInt - 5) 1.0; println(z + x); }
if (mode == 5) { for k = (+/x).toInt, 1000000000000 do println(y); }
if (mode == 6) { var start = clock(); while (clock() - start < 1e9) { y = y * y; } }
if (mode == 7) { println(+/x); println(x[n]); }
output y;
"""

EXACT = ["tasks_per_rank", "bytes_sent", "bytes_between_nodes", "rows_exchanged"]


@pytest.mark.parametrize(
    ("ranks", "options"), [(4, ["--block=50"]), (8, ["--ranks-per-node=4"])], ids=["4", "8"]
)
def test_a_simulation_sends_what_a_real_run_does(stag, rng, tmp_path, ranks, options):
    n = 200
    inputs = {
        "A": rng.normal(size=(n, n)),
        "B": rng.normal(size=(n, 8)),
        "S": scipy.sparse.random(n, n, density=0.1, random_state=rng),
    }
    options = [*options, "--exchange=cover"]
    plan = tmp_path / "plan.json"
    real = stag(MIXED).run(f"--ranks={ranks}", *options, f"--plan={plan}", stats=True, **inputs)
    files = {name: tmp_path / f"{name}.npy" for name in ("X", "R")}
    simulated = simulate(stag(MIXED), ranks, *options, **inputs, **files)
    assert {key: simulated.stats[key] for key in EXACT} == {key: real.stats[key] for key in EXACT}
    # The ranks of a real run send a little more, to gather the plan.
    assert 0 <= real.stats["bytes_total"] - simulated.stats["bytes_total"] < 1000
    assert simulated.stats["peak_block_bytes"] == pytest.approx(
        real.stats["peak_block_bytes"], rel=0.3
    )
    assert json.loads(plan.read_text())["tensors"] == simulated.stats["plan"]["tensors"]
    assert real.stats["rows_exchanged"] > 0
    assert simulated.stats["simulated"]
    assert not real.stats["simulated"]
    assert simulated.stdout.startswith(f"Simulated {ranks} ranks")
    assert [path.name for path in tmp_path.iterdir()] == ["plan.json"]


@pytest.mark.skipif(not shutil.which("ompi_info"), reason="needs Open MPI")
def test_open_mpi_counts_the_same_bytes(stag, rng, tmp_path):
    np.save(tmp_path / "a.npy", rng.normal(size=(300, 300)))
    settings = {
        "pml": "ob1,monitoring",
        "pml_monitoring_enable": 2,
        "pml_monitoring_enable_output": 3,
        "pml_monitoring_filename": tmp_path / "seen",
    }
    execute(
        *stag(PRODUCT).command("--ranks=4 --stats=stats.json A=a.npy B=a.npy C=c.npy"),
        env={f"OMPI_MCA_{name}": value for name, value in settings.items()},
        cwd=tmp_path,
    )
    rows = [line.split() for path in tmp_path.glob("seen.*") for line in path.open()]
    seen = sum(int(row[3]) for row in rows if row and row[0] in ("E", "I"))
    total = json.loads((tmp_path / "stats.json").read_text())["bytes_total"]
    assert total == pytest.approx(seen, rel=0.01)


def least_elements(n, k, m, ranks):
    """What the best grid of exactly so many ranks sends."""
    grids = [(a, b) for a in range(1, ranks + 1) for b in range(1, ranks // a + 1)]
    return min(
        (a - 1) * k * m + (b - 1) * n * k + (ranks // (a * b) - 1) * n * m
        for a, b in grids
        if ranks % (a * b) == 0
    )


@pytest.mark.parametrize("n", [512, 8192])
def test_a_square_product_on_64_ranks_uses_three_dimensions(stag, tmp_path, n):
    stats = simulate(stag(PRODUCT), 64, **factors(tmp_path, n, n, n)).stats
    assert stats["bytes_sent"] == 9 * n * n * 8
    assert stats["plan"]["statements"][0]["grid"] == [4, 4, 4]


@pytest.mark.parametrize("ranks", [6, 61, 360, 1024])
@pytest.mark.parametrize(
    "shape", [(8192, 8192, 8192), (2**19, 256, 256), (256, 2**19, 256), (16384, 128, 16384)]
)
def test_any_shape_is_near_the_best_grid(stag, tmp_path, shape, ranks):
    stats = simulate(stag(PRODUCT), ranks, **factors(tmp_path, *shape)).stats
    assert stats["bytes_sent"] <= 1.5 * 8 * least_elements(*shape, ranks)
    assert np.count_nonzero(stats["tasks_per_rank"]) >= 0.9 * ranks


def test_a_prime_number_of_ranks_leaves_one_idle(stag, tmp_path):
    n = 8192
    stats = simulate(stag(PRODUCT), 61, **factors(tmp_path, n, n, n)).stats
    assert stats["tasks_per_rank"].count(0) == 1
    assert stats["bytes_sent"] == 8 * least_elements(n, n, n, 60)


def test_a_grid_with_an_idle_rank_gives_the_right_product(stag, rng, tmp_path):
    slow = tmp_path / "slow.json"
    slow.write_text('{"version": 1, "links": {"between_nodes": {"bandwidth": 1e7}}}')
    a, b = rng.normal(size=(2, 333, 333))
    options = f"--ranks=9 --ranks-per-node=4 --machine={slow} --memory=1200K"
    result = stag(PRODUCT).run(options, A=a, B=b, stats=True)
    assert_close(result["C"], a @ b)
    assert result.stats["tasks_per_rank"].count(0) == 1


def test_less_memory_gives_a_flatter_grid_and_then_spilling(stag, tmp_path):
    inputs = factors(tmp_path, 4096, 4096, 4096)
    free = simulate(stag(PRODUCT), 8, **inputs).stats
    tight = simulate(stag(PRODUCT), 8, "--memory=120M", **inputs).stats
    assert free["peak_block_bytes"] > 120 * 2**20 >= tight["peak_block_bytes"]
    assert free["bytes_sent"] < tight["bytes_sent"]
    assert free["spilled_bytes"] == tight["spilled_bytes"] == 0
    short = simulate(stag(PRODUCT), 8, "--memory=0.1GiB", **inputs)
    assert short.stats["spilled_bytes"] > 0
    assert "spills" in short.stdout


@pytest.mark.parametrize(
    ("mode", "said"),
    [
        (0, "5: this loop depends on data; assumed 10 rounds"),
        (1, "6: this loop depends on data; assumed 3 rounds"),
        (2, "7: this condition depends on data; assumed that it held 0 of 10 times"),
        (3, "8: a check depends on data; assumed that it passed"),
        (4, "9: a tensor's shape depends on data"),
        (5, "10: this loop depends on data; assumed 10 rounds"),
        (6, "11: this loop depends on data; assumed 10 rounds"),
    ],
)
def test_it_says_what_it_assumed_about_data(stag, mode, said):
    result = simulate(stag(STEERED), 3, mode=mode, x=np.ones(100_000))
    assert f"prog.tsl:{said}" in result.stdout
    assert any(said in sentence for sentence in result.stats["assumptions"])
    if mode == 0:
        assert max(step["runs"] for step in result.stats["plan"]["statements"]) == 300


def test_a_failure_that_no_data_could_avoid_is_reported(stag):
    result = simulate(stag(STEERED), 3, mode=7, x=np.ones(4), status=1)
    assert "prog.tsl:12: error:" in result.stderr


def test_a_real_run_assumes_nothing(stag):
    assert_close(stag(STEERED).run(mode=2, x=np.array([0.9999]))["y"], [0.9999**2**13])
    assert "prog.tsl:8: error:" in stag(STEERED).run(mode=3, x=np.ones(4), status=1).stderr


@pytest.mark.parametrize(
    ("word", "said"),
    [
        ("--ranks=2", "--simulate runs on one process"),
        ("--plan=p.png", "ends in .json, .dot or .svg"),
        ("--memory=12Q", "takes a size such as"),
        ("--memory=-1G", "takes a size such as"),
        ("--memory=1e30", "takes a size such as"),
    ],
)
def test_wrong_usage(stag, word, said):
    assert said in stag(STEERED).run("--simulate=2", word, x=np.ones(4), status=2).stderr


def test_the_plan_accounts_for_every_point_block_and_byte(stag, tmp_path):
    n = 2048
    stats = simulate(stag(PRODUCT), 8, "--ranks-per-node=2", **factors(tmp_path, n, n, n)).stats
    plan = stats["plan"]
    (step,) = plan["statements"]
    assert sum(np.prod(np.diff(tile["box"])) for tile in step["tiles"]) == n**3
    assert [tile["tasks"] for tile in step["tiles"]] == stats["tasks_per_rank"]
    messages = plan["traffic"]["from_to_bytes"]
    assert sum(size for _, _, size in messages) == stats["bytes_sent"]
    assert sum(size for a, b, size in messages if a // 2 != b // 2) == stats["bytes_between_nodes"]
    owners = {tensor["name"]: sorted(tensor["owners"]) for tensor in plan["tensors"]}
    assert owners == {name: list(range(8)) for name in "ABC"}


def test_plans_stay_small_and_escape_their_text(stag, tmp_path):
    source = tmp_path / 'a<b>&"c\\\udcff.tsl'
    source.write_text("""
        var U = tensor*(40000, 40000) 0.0;
        for i = 0, 39999 do for j = 0, 39999 do U[i,j] = random();
        for step = 1, 20 do {
          var old = U;
          for i = 1, 39998 do for j = 1, 39998 do U[i,j] = old[i-1,j] + old[i,j+1];
        }
        output U;
    """)
    files = {kind: tmp_path / f"plan.{kind}" for kind in ("json", "dot", "svg")}
    for path in files.values():
        execute(stag(source).executable, "--simulate=1500", f"--plan={path}")
        assert path.stat().st_size < 700_000
    plan = json.loads(files["json"].read_text())
    assert plan["program"].endswith('a<b>&"c\\?.tsl')
    stencil = plan["statements"][1]
    assert stencil["runs"] == 20
    assert {operand["producer"] for operand in stencil["operands"]} == {0, 1}
    assert 'a<b>&"c\\?.tsl on 1500 ranks' in "".join(
        ElementTree.parse(files["svg"]).getroot().itertext()
    )
    assert 'a<b>&amp;\\"c\\\\?.tsl' in files["dot"].read_text()
    assert "s0 -> s1" in files["dot"].read_text()


def test_a_failed_run_leaves_the_old_plan(stag, tmp_path):
    plan = tmp_path / "plan.svg"
    plan.write_text("old")
    stag(STEERED).run(f"--plan={plan}", mode=7, x=np.ones(4), status=1)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
    result = stag(STEERED).run(f"--plan={tmp_path}/no/plan.svg", mode=7, x=np.ones(4), status=1)
    assert "no/plan.svg" in result.stderr
    assert not result.stdout
