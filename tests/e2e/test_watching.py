"""Seeing a run: --trace, --profile, the progress line, and a user's text in every report."""

import contextlib
import fcntl
import itertools
import json
import os
import pty
import re
import select
import struct
import subprocess
import termios
import time
from collections import Counter, defaultdict
from pathlib import Path
from xml.etree import ElementTree

import pytest
import scipy.sparse

from harness import TIMEOUT_SECONDS, execute, stop

PROGRAM = """param n = 96;
param rounds = 3;
var A = tensor*(n,n) (random());
var B = tensor*(n,n) (random());
for round = 1, rounds do
  B = A @ B;
output B;
"""
NEEDS_MPI = pytest.mark.skipif(os.environ.get("STAG_MPI") == "0", reason="built without MPI")


def trace_of(program, folder, layout, **inputs):
    result = program.run(layout, f"--trace={folder}/trace.json", stats=True, **inputs)
    return json.loads((folder / "trace.json").read_text())["traceEvents"], result


def nanoseconds(microseconds):
    return round(1000 * microseconds)


def tracks_of(events):
    """The slices of each named track, which must not overlap."""
    names = {
        (event["name"], event["pid"], event["tid"]): event["args"]["name"]
        for event in events
        if event["name"] in ("process_name", "thread_name")
    }
    ranks = {pid: name for (kind, pid, _), name in names.items() if kind == "process_name"}
    tracks = defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            track = names["thread_name", event["pid"], event["tid"]]
            tracks[ranks[event["pid"]], track].append(event)
    for slices in tracks.values():
        slices.sort(key=lambda event: event["ts"])
        for first, second in itertools.pairwise(slices):
            assert nanoseconds(first["ts"] + first["dur"]) <= nanoseconds(second["ts"])
    return tracks


def arrows_of(events):
    """The slices at the two ends of each arrow. A slice comes just before its end of the arrow."""
    ends = defaultdict(dict)
    for around, event in itertools.pairwise(events):
        if event["ph"] in ("s", "f"):
            assert around["tid"] == event["tid"]
            assert 0 <= nanoseconds(event["ts"] - around["ts"]) <= nanoseconds(around["dur"])
            assert event["ph"] not in ends[event["id"]]
            ends[event["id"]][event["ph"]] = around
    return [(pair["s"], pair["f"]) for pair in ends.values()]


def assert_arrows_match(events):
    arrows = arrows_of(events)
    for send, receive in arrows:
        assert send["name"].endswith(f"to rank {receive['pid'] - 1}")
        assert receive["name"].endswith(f"from rank {send['pid'] - 1}")
        assert send["args"]["bytes"] == receive["args"]["bytes"]
        assert send["ts"] <= receive["ts"] + receive["dur"]
    return arrows


def flops_in(slices, line):
    return sum(event["args"].get("flops", 0) for event in slices if event["args"]["line"] == line)


def test_a_trace_has_every_rank_task_and_message(stag, tmp_path):
    events, result = trace_of(stag(PROGRAM), tmp_path, "--ranks=3 --threads=2 --block=32")
    tracks = tracks_of(events)
    assert {rank for rank, _ in tracks} == {"rank 0", "rank 1", "rank 2"}
    named = Counter(event["args"]["name"] for event in events if event["name"] == "thread_name")
    assert named["worker 0"] == named["worker 1"] == 3
    assert flops_in(itertools.chain(*tracks.values()), 6) == pytest.approx(3 * 2 * 96**3, rel=1e-4)
    arrows = assert_arrows_match(events)
    assert len(arrows) == sum(event.get("cat") == "send" for event in events)
    moved = sum(send["args"]["bytes"] for send, _ in arrows if send["args"]["line"] == 6)
    assert moved == result.stats["bytes_sent"] > 0
    assert not result.stderr


def test_a_sparse_message_is_one_arrow(stag, tmp_path, rng):
    program = stag("input S: tensor*(n)(n); var T = S + S.t; var total = +/(T @ T); output total;")
    matrix = scipy.sparse.random(40, 40, 0.2, random_state=rng)
    events, result = trace_of(program, tmp_path, "--ranks=2 --block=10", S=matrix)
    arrows = assert_arrows_match(events)
    assert sum(send["args"]["bytes"] for send, _ in arrows) >= result.stats["bytes_sent"] > 0


@pytest.mark.usefixtures("gpu")
def test_a_gpu_has_a_track(stag, tmp_path):
    events, _ = trace_of(stag(PROGRAM, "--target=cuda"), tmp_path, "--device=gpu", n=16)
    assert flops_in(tracks_of(events)["rank 0", "GPU"], 6) == 3 * 2 * 16**3


EARLY_CLOCK = """#define _GNU_SOURCE
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
int clock_gettime(clockid_t clock, struct timespec *time) {
  int outcome = syscall(SYS_clock_gettime, clock, time);
  const char *rank = getenv("OMPI_COMM_WORLD_RANK");
  time->tv_sec -= clock == CLOCK_MONOTONIC && rank && *rank == '1' ? 20 : 0;
  return outcome;
}
"""


def test_clocks_are_aligned(stag, tmp_path, monkeypatch):
    (tmp_path / "early.c").write_text(EARLY_CLOCK)
    execute("cc", "-shared", "-fPIC", tmp_path / "early.c", "-o", tmp_path / "early.so")
    program = stag(PROGRAM)
    assert program.executable
    monkeypatch.setenv("LD_PRELOAD", str(tmp_path / "early.so"))
    monkeypatch.setenv("ASAN_OPTIONS", "verify_asan_link_order=0", prepend=":")
    events, _ = trace_of(program, tmp_path, "--ranks=2 --block=32")
    arrows = arrows_of(events)
    assert {send["pid"] for send, _ in arrows} == {1, 2}
    assert all(receive["ts"] > send["ts"] - 5e6 for send, receive in arrows)


def test_a_long_trace_keeps_its_two_ends(stag, tmp_path):
    events, _ = trace_of(
        stag(PROGRAM), tmp_path, "--ranks=2 --block=48 --trace-events=600", rounds=300
    )
    assert max(Counter(event["pid"] for event in events if event["ph"] == "X").values()) == 600
    assert all(event["args"]["count"] > 0 for event in events if event["ph"] == "i")
    assert "i" in {event["ph"] for event in events}
    statements = [send["args"]["statement"] for send, _ in assert_arrows_match(events)]
    assert min(statements) < 10
    assert max(statements) > 300


def test_a_trace_is_whole_or_absent(stag, tmp_path):
    program = stag(PROGRAM)
    assert "absent/t.json" in program.run("", f"--trace={tmp_path}/absent/t.json", status=1).stderr
    (tmp_path / "t.json").write_text("old")
    program.run("", f"--trace={tmp_path}/t.json", n=-1, status=1)
    limited = "ulimit -f 1; exec $0 --trace=$1"
    errors = execute("sh", "-c", limited, program.executable, tmp_path / "t.json", status=1).stderr
    assert "t.json: cannot write" in errors
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
    assert "/dev/full" in program.run("--ranks=2", "--trace=/dev/full", status=1).stderr
    assert "nothing to trace" in program.run("--simulate=2 --profile", status=2).stderr
    assert "only a compiled program" in program.interpret("--profile", status=2).stderr


def test_a_trace_covers_the_ranks_that_are_left(stag, tmp_path):
    layout = "--ranks=3 --block=32 --recover --drill=0:4 --profile"
    events, result = trace_of(stag(PROGRAM), tmp_path, layout, rounds=6)
    assert {rank for rank, _ in tracks_of(events)} == {"rank 0", "rank 1"}
    assert assert_arrows_match(events)
    assert "on 2 ranks" in result.stderr


UNITS = {"s": 1, "ms": 1e-3, "us": 1e-6, "bytes": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
HEADING = "line tasks time share GFLOP/s bytes messages sent imbalance threads computes"


def profile_of(result):
    """For each line, its columns; those with units as numbers."""
    _, heading, *rows, _ = result.stderr.splitlines()
    columns = heading.split()
    assert columns == HEADING.split()
    table = {}
    for row in rows:
        plain = re.sub(
            rf"(\S+) ({'|'.join(UNITS)})\b", lambda it: str(float(it[1]) * UNITS[it[2]]), row
        )
        cells = dict(zip(columns, plain.split(maxsplit=len(columns) - 1), strict=False))
        table[cells["line"]] = cells
    return table


def test_a_profile_counts_each_line(stag):
    result = stag(PROGRAM).run("--ranks=2 --block=48 --profile", stats=True)
    table = profile_of(result)
    product = table["6"]
    assert int(table["all"]["tasks"]) == result.stats["tasks"]
    assert int(product["tasks"]) == 3 * 8
    assert float(product["bytes"]) == pytest.approx(3 * 8 * 3 * 48 * 48 * 8, rel=1e-3)
    assert float(product["sent"]) == pytest.approx(result.stats["bytes_sent"], rel=1e-3)
    rate = 3 * 2 * 96**3 / float(product["time"]) / 1e9
    assert float(product["GFLOP/s"]) == pytest.approx(rate, rel=0.02, abs=0.006)
    assert 1 <= float(product["imbalance"]) <= 2
    assert float(table["all"]["time"]) <= 1.01 * result.stats["run_seconds"]
    assert not result.stdout


def test_a_profile_parts_the_lines_of_a_group_and_shows_imbalance(stag):
    program = stag(
        """var X = tensor*(40000,8) (random());
        var w = tensor*(8) (random());
        var r = X @ w;
        var g = X.t @ r;
        var v = tensor*(5) (random());
        for i = 1, 4 do v[i] += v[i-1];
        output g, v;"""
    )
    assert "grouped" in program.explain()
    table = profile_of(program.run("--ranks=2 --profile"))
    assert all(float(table[line]["time"]) > 0 for line in "34")
    assert table["3"]["computes"] == "r"
    assert table["6"]["imbalance"] == "2.00"
    assert table["6"]["GFLOP/s"].startswith("~")


ENDLESS = """var A = tensor*(200,200) (random());
for round = 1, 1000000000 do {
  A = A @ A / 100.0;
  if (round % 20 == 0) println("after", round);
}
output A;
"""
PROGRESS = re.compile(rb"\r(\[\d+:\d\d\]  line [234]  round \d+ of 1000000000 [^\r\n\x1b]*)\x1b\[K")


@contextlib.contextmanager
def on_terminal(command, columns=60, **popen):
    """Yields a function that reads what the command has shown, until that meets a condition."""
    master, slave = pty.openpty()
    fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    streams = {"stdin": subprocess.DEVNULL, "stdout": slave, "stderr": slave, **popen}
    process = subprocess.Popen(
        command, env={**os.environ, "TERM": "xterm"}, start_new_session=True, **streams
    )
    os.close(slave)

    def read_until(condition):
        shown, deadline = b"", time.monotonic() + TIMEOUT_SECONDS
        with contextlib.suppress(OSError):  # The terminal has been closed.
            while not condition(shown):
                assert time.monotonic() < deadline
                assert select.select([master], [], [], TIMEOUT_SECONDS)[0]
                shown += os.read(master, 1 << 16)
        return shown

    try:
        yield read_until
    finally:
        stop(process)
        os.close(master)


def screen_of(shown):
    """The lines that a terminal is left with."""
    lines = []
    for line in shown.decode().split("\n"):
        cells = ""
        for stretch in line.split("\r"):
            text, erases, after = stretch.partition("\x1b[K")
            cells = text + after if erases else text + cells[len(text) :]
        lines.append(cells)
    return lines


@pytest.mark.parametrize("layout", ["--threads=1", pytest.param("--ranks=2", marks=NEEDS_MPI)])
def test_progress_makes_way_for_printed_lines(stag, layout):
    with on_terminal(stag(ENDLESS).command(layout), columns=48) as read_until:
        shown = read_until(
            lambda shown: shown.count(b"\r[") > 2 and b"after" in shown.rpartition(b"\r[")[2]
        )
    lines = screen_of(shown)[:-1]
    assert lines == [f"after {20 * (k + 1)}" for k in range(len(lines))]
    drawn = PROGRESS.findall(shown)
    assert drawn
    assert all(len(text) < 48 for text in drawn)


def test_progress_is_removed_and_never_logged(stag, tmp_path):
    # It waits for a reader of its statistics, and so is long without working.
    pipe = tmp_path / "stats"
    os.mkfifo(pipe)
    command = [stag("var total = +/(tensor*(3) 1.0); output total;").executable, f"--stats={pipe}"]
    with (tmp_path / "out").open("w") as out, on_terminal(command, stdout=out) as read_until:
        shown = read_until(lambda shown: b"\r[" in shown)
        execute("cat", pipe)
        shown += read_until(lambda _: False)
    assert screen_of(shown) == [""]
    assert (tmp_path / "out").read_text() == "total = 3.0\n"

    logged = execute("sh", "-c", f'"$@" & sleep 2; cat {pipe} > /dev/null; wait', "sh", *command)
    assert (logged.stdout, logged.stderr) == ("total = 3.0\n", "")


def test_a_users_text_stays_text_in_every_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = 'a"b\\c<&>\x01\n\udcff\u00e9 %s.tsl'
    clean = 'a"b\\c<&>???\u00e9 %s.tsl'
    # A temporary is named by its expression, and a simulation's assumptions name the source.
    Path(source).write_text(
        'var A = tensor*(8,8) (random());\nvar B = A @ einsum("ij,jk->ik", A, A /* <&>\\ */);\n'
        "while (+/B > 1e9) B = B / 2.0;\noutput B;"
    )
    execute("stagc", source, "-o", "prog")
    profile = execute("./prog", "--trace=trace.json", "--profile", "--plan=plan.svg").stderr
    execute("./prog", "--simulate=2", "--stats=stats.json", "--plan=plan.json")
    execute("./prog", "--plan=plan.dot")
    assert f"profile of {clean} on 1 rank" in profile
    trace = json.loads(Path("trace.json").read_bytes())
    assert trace["otherData"]["source"] == clean
    assert clean in json.loads(Path("plan.json").read_bytes()).values()
    assert json.loads(Path("stats.json").read_bytes())["assumptions"]
    assert clean in "".join(ElementTree.parse("plan.svg").getroot().itertext())
    dot = Path("plan.dot").read_text()
    labels = [re.sub(r"\\(.)", r"\1", text) for text in re.findall(r'"((?:[^"\\]|\\.)*)"', dot)]
    assert f"{clean.replace('&', '&amp;')} on 1 rank" in labels
    assert not re.search(r'["\\&]', re.sub(r'"(?:[^"\\]|\\.)*"', "", dot))
