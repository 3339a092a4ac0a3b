"""--ranks: what is printed, the exit status, signals, and what is left when something is killed."""

import fcntl
import os
import pty
import signal
import subprocess
import termios
from pathlib import Path

import pytest

from harness import execute
from processes import Job, wait_until

ODD = "100% \\t \t é \x1b[K \x01 @stag 0123456789abcdef E 0 00"
PROGRAM = f"""
param rounds = 1000000000;
param n = 400;
param width = 0;
var X = tensor*(n,n) (random());
println("{ODD}");
for k = 1, width do println(k, "{"x" * 20000}");
for round = 1, rounds do X = 0.5 * X.t + random();
output X;
"""


@pytest.fixture
def program(stag):
    return stag(PROGRAM).executable


@pytest.fixture
def job(program):
    """Ranks that have printed their first line, which is therefore not held back."""
    with Job(program, "--ranks=2") as running:
        assert running.line().startswith("100%")
        yield running


def test_text_passes_unchanged(program):
    words = [program, "rounds=0", "width=20", "n=3"]
    alone = execute(*words).stdout
    assert len(alone) > 400_000
    assert execute(*words, "--ranks=2").stdout == alone


def test_a_full_device_is_an_error(program):
    with open("/dev/full", "wb") as full, Job(program, "--ranks=2", stdout=full) as running:
        status, _, errors = running.finish()
    assert status == 1
    assert "error: cannot print: No space left on device" in errors


def test_a_closed_pipe_ends_the_job(program):
    with Job(program, "--ranks=2", "width=1000") as running:
        running.process.stdout.close()
        assert running.process.wait(timeout=120) == -signal.SIGPIPE
        assert not running.members()


@pytest.mark.parametrize("rank", [0, 1])
def test_a_killed_rank_ends_the_job(job, rank):
    os.kill(job.ranks()[rank], signal.SIGKILL)
    status, printed, errors = job.finish()
    assert (status, printed) == (1, "")
    assert errors.count("error:") == 1
    assert "killed by signal 9" in errors
    assert not job.members()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_even_a_stopped_rank(job, number):
    os.kill(job.ranks()[1], signal.SIGSTOP)
    job.process.send_signal(number)
    assert job.process.wait(timeout=120) == -number
    assert not job.members()


@pytest.mark.parametrize("victim", ["rank", "supervisor"])
def test_a_kill_while_saving_leaves_no_draft(program, tmp_path, victim):
    output = tmp_path / "x.csv"
    output.write_text("older")
    with Job(program, "--ranks=2", "rounds=0", "n=3000", f"X={output}") as running:
        running.line()
        speaker = running.ranks()[0]
        wait_until(lambda: list(tmp_path.glob(".*.part")), "the draft")
        os.kill(speaker, signal.SIGSTOP)
        os.kill(speaker if victim == "rank" else running.process.pid, signal.SIGKILL)
        assert running.finish()[0] != 0
        wait_until(lambda: not running.members(), "the ranks' end")
    assert os.listdir(tmp_path) == ["x.csv"]
    assert output.read_text() == "older"


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


def test_suspending_reaches_the_ranks(job):
    ranks = job.ranks().values()
    job.process.send_signal(signal.SIGTSTP)
    wait_until(lambda: all(state_of(pid) == "T" for pid in [job.process.pid, *ranks]), "a stop")
    job.process.send_signal(signal.SIGCONT)
    wait_until(lambda: all(state_of(pid) != "T" for pid in ranks), "the ranks to go on")


@pytest.mark.parametrize("layout", ["--threads=2", "--ranks=3", "--ranks=2 --checkpoint=saved"])
def test_ctrl_c_stops_every_rank(program, tmp_path, layout):
    keyboard, terminal = pty.openpty()
    with Job(
        program,
        *layout.split(),
        stdin=terminal,
        stdout=terminal,
        stderr=terminal,
        cwd=tmp_path,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    ) as running:
        os.close(terminal)
        seen = b""
        while b"100%" not in seen:
            seen += os.read(keyboard, 4096)
        os.write(keyboard, b"\x03")
        assert running.process.wait(timeout=120) == -signal.SIGINT
        assert not running.members()
    os.close(keyboard)


# Stands between the launcher and each rank, to misbehave once the rank has ended.
def wrapped(tmp_path, script):
    agent = tmp_path / "agent"
    agent.write_text(f"#!/bin/sh\n{script}\n")
    agent.chmod(0o755)
    return {"OMPI_MCA_orte_fork_agent": str(agent), "PRTE_MCA_prte_fork_agent": str(agent)}


@pytest.mark.parametrize(
    ("script", "words", "expected"),
    [
        ('"$@"; kill -STOP $$', "n=3", 0),
        ('"$@"; kill -KILL $$', "n=3", 0),
        ('"$@"; exit 0', "n=-1", 1),
        ("exit 0", "n=3", 1),
    ],
    ids=["hangs afterwards", "dies afterwards", "hides a failure", "runs nothing"],
)
def test_the_status_comes_from_the_ranks(program, tmp_path, script, words, expected):
    with Job(program, "--ranks=2", "rounds=0", words, env=wrapped(tmp_path, script)) as running:
        status, printed, errors = running.finish()
        assert not running.members()
    assert status == expected
    assert errors.count("error:") == expected
    assert ("X = " in printed) == (expected == 0)


def test_lines_come_once_and_in_order(program, tmp_path):
    """The records arrive reversed and doubled, but for the last, which reports the end."""
    words = [program, "rounds=0", "n=3"]
    script = '"$@" | tac | sed "1{h;d};p;\\${x;p;x}"'
    shuffled = execute(*words, "--ranks=2", env=wrapped(tmp_path, script))
    assert shuffled.stdout == execute(*words).stdout


def test_a_lost_line_is_an_error(program, tmp_path):
    env = wrapped(tmp_path, '"$@" | grep -av 100%')
    result = execute(program, "rounds=0", "n=3", "--ranks=2", env=env, status=1)
    assert "the launcher lost line 1 of the 2 printed" in result.stderr


def test_closed_standard_files(program, tmp_path):
    output = tmp_path / "x.npy"
    command = '"$0" --ranks=2 rounds=0 n=3 X="$1" <&- 2>&- >/dev/null'
    if os.environ.get("STAG_MPI") == "0":
        pytest.skip("built without MPI")
    subprocess.run(["sh", "-c", command, program, output], check=True, timeout=120)
    assert output.exists()
