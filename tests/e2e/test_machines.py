"""Machine files, how grids are mapped onto nodes, and stagc calibrate."""

import json
import os

import numpy as np
import pytest

from harness import ROOT, execute
from simulation import PRODUCT, factors, simulate

DGX = ROOT / "machines" / "dgx-h100.json"


def machine(folder, **keys):
    path = folder / "machine.json"
    path.write_text(json.dumps({"version": 1, **keys}))
    return f"--machine={path}"


@pytest.mark.parametrize(("ranks", "per_node", "between"), [(64, 8, 3), (27, 3, 4), (512, 64, 3)])
def test_a_node_takes_a_brick_of_the_grid(stag, tmp_path, ranks, per_node, between):
    n = 8192
    inputs = factors(tmp_path, n, n, n)
    stats = simulate(stag(PRODUCT), ranks, f"--ranks-per-node={per_node}", **inputs).stats
    assert stats["nodes"] == ranks // per_node
    assert stats["bytes_between_nodes"] == between * n * n * 8


def byte_hops(plan, torus):
    total = 0
    for sender, receiver, size in plan["traffic"]["from_to_bytes"]:
        apart = np.abs(np.diff(np.unravel_index([sender, receiver], torus))).ravel()
        total += size * int(np.minimum(apart, torus - apart).sum())
    return total


@pytest.mark.parametrize(
    ("torus", "shape"), [([7, 9], (16384, 128, 16384)), ([5, 5, 8], (8192,) * 3)]
)
def test_a_grid_is_mapped_onto_a_torus(stag, tmp_path, torus, shape):
    inputs = factors(tmp_path, *shape)
    blind = simulate(stag(PRODUCT), np.prod(torus), "--ranks-per-node=1", **inputs).stats["plan"]
    option = machine(tmp_path, node={"ranks": 1}, torus=torus)
    mapped = simulate(stag(PRODUCT), np.prod(torus), option, **inputs).stats["plan"]
    assert mapped["byte_hops"] == byte_hops(mapped, torus) < 0.7 * byte_hops(blind, torus)


def test_rates_give_the_predicted_time(stag, tmp_path):
    n, fast = 4096, {"latency": 0, "bandwidth": 1e18}
    inputs = factors(tmp_path, n, n, n)
    cpu = {"flops": 1e9, "bandwidth": 1e18}
    option = machine(tmp_path, node={"ranks": 4, "cores": 8}, cpu=cpu, links={"within_node": fast})
    stats = simulate(stag(PRODUCT), 4, option, **inputs).stats
    assert stats["threads"] == 2
    assert stats["run_seconds"] == pytest.approx(2 * n**3 / 8e9, rel=1e-3)
    assert stats["wait_seconds"] < 1e-3


def test_a_nodes_memory_limits_a_simulation(stag, tmp_path):
    option = machine(tmp_path, node={"ranks": 2, "memory": 2**28})
    inputs = factors(tmp_path, 4096, 4096, 4096)
    assert simulate(stag(PRODUCT), 4, option, **inputs).stats["spilled_bytes"] > 0
    roomy = simulate(stag(PRODUCT), 4, option, "--ranks-per-node=1", **inputs)
    assert roomy.stats["spilled_bytes"] == 0


def test_the_dgx_description_uses_gpus_if_the_program_can(stag, tmp_path):
    inputs = factors(tmp_path, 32768, 32768, 32768)
    program = stag(PRODUCT, "--target=cuda")
    gpu = simulate(program, 64, f"--machine={DGX}", **inputs).stats
    cpu = simulate(program, 64, f"--machine={DGX}", "--device=cpu", **inputs).stats
    plain = simulate(stag(PRODUCT), 64, f"--machine={DGX}", **inputs).stats
    assert (gpu["nodes"], gpu["threads"]) == (8, 14)
    assert gpu["device_tasks"] == gpu["tasks"]
    assert cpu["device_tasks"] == plain["device_tasks"] == 0
    assert 2 * 32768**3 / (64 * 67e12) < gpu["run_seconds"] < cpu["run_seconds"] / 10
    assert "describes GPUs" in simulate(program, 2, "--device=gpu", status=1, **inputs).stderr


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (b"", "machine.json:1:0: not valid JSON"),
        (b'{"version": 1,\n "cpu": {"flops": 1e9,}}', "machine.json:2:23: not valid JSON"),
        (b'{"version": 1, "name": "a", "name": "b"}', "duplicate object key"),
        ('{"version": 1}'.encode("utf-16"), "save it as UTF-8"),
        (b"[1]", "not a machine file"),
        (b'{"version": 2}', "version must be 1"),
        (b'{"version": 1, "cpu": {"flop": 1e9}}', "unknown key 'cpu.flop'; did you mean 'flops'?"),
        (b'{"version": 1, "network": {}}', "the keys there are"),
        (b'{"version": 1, "cpu": 3}', "cpu must be an object, not 3"),
        (b'{"version": 1, "node": {"memory": "2 TB"}}', "node.memory must be bytes"),
        (b'{"version": 1, "node": {"ranks": 2.5}}', "node.ranks must be a whole number"),
        (b'{"version": 1, "gpu": {"peer": {"bandwidth": 450}}}', "gpu.peer.bandwidth must be"),
        (b'{"version": 1, "gpu": {"count": 8}}', "gpu.memory is missing"),
        (b'{"version": 1, "torus": [4, 0]}', "torus must be"),
        (b'{"version": 1, "torus": [3], "node": {"ranks": 1}}', "the torus has 3 nodes"),
    ],
)
def test_a_bad_file_is_refused(stag, tmp_path, text, said):
    path = tmp_path / "machine.json"
    path.write_bytes(text)
    result = simulate(stag(PRODUCT), 4, f"--machine={path}", status=1, **factors(tmp_path, 2, 2, 2))
    assert said in result.stderr
    assert str(path) in result.stderr


def test_a_file_from_windows_is_read(stag, tmp_path):
    path = tmp_path / "machine.json"
    path.write_bytes(DGX.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    stats = simulate(stag(PRODUCT), 16, f"--machine={path}", **factors(tmp_path, 2, 2, 2)).stats
    assert stats["nodes"] == 2


def test_every_rank_uses_rank_zeros_file(stag, tmp_path):
    (tmp_path / "0").mkdir()
    (tmp_path / "1").mkdir()
    machine(tmp_path / "0", node={"ranks": 1})
    inputs = factors(tmp_path, 400, 400, 400)
    words = [stag(PRODUCT).executable, "--machine=machine.json", "--stats=stats.json"]
    words += [f"{name}={path}" for name, path in inputs.items()]
    first, second = (["-n", "1", "-wdir", tmp_path / name, *words] for name in "01")
    execute("mpirun", "--allow-run-as-root", "--oversubscribe", *first, ":", *second)
    stats = json.loads((tmp_path / "0" / "stats.json").read_text())
    assert stats["bytes_between_nodes"] == stats["bytes_sent"] > 0


def test_calibration_writes_a_file_that_programs_read(stag, tmp_path):
    path = tmp_path / "machine.json"
    assert (
        "no/m.json" in execute("stagc", "calibrate", "-o", tmp_path / "no/m.json", status=1).stderr
    )
    execute("stagc", "calibrate", "-o", path)
    measured = json.loads(path.read_text())
    assert set(measured["cpu"]) == {"flops", "bandwidth", "task_seconds"}
    if os.environ.get("STAG_MPI") != "0":
        assert set(measured["links"]) == {"within_node"}
    stats = simulate(
        stag(PRODUCT), 1, f"--machine={path}", **factors(tmp_path, 4096, 4096, 4096)
    ).stats
    rate = measured["cpu"]["flops"] * measured["node"]["cores"]
    assert stats["run_seconds"] >= 2 * 4096**3 / rate
