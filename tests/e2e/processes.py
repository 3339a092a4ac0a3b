"""Starts a command in the background, and finds and signals the processes that it is made of."""

import contextlib
import os
import signal
import subprocess
import time
import uuid
from pathlib import Path

import pytest

from harness import NEEDS_MPI, TIMEOUT_SECONDS


def wait_until(condition, what):
    limit = time.monotonic() + TIMEOUT_SECONDS
    while not (found := condition()):
        assert time.monotonic() < limit, f"waited in vain for {what}"
        time.sleep(0.003)
    return found


class Job:
    """A context manager. Its processes are those with its mark in their environment."""

    def __init__(self, *command, env=None, **popen):
        words = [str(word) for word in command]
        if os.environ.get("STAG_MPI") == "0" and any(map(NEEDS_MPI.fullmatch, words)):
            pytest.skip("built without MPI")
        self.mark = uuid.uuid4().hex
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self.process = subprocess.Popen(
            ["env", "--default-signal", *words],
            env={**os.environ, **(env or {}), "TEST_JOB": self.mark},
            bufsize=0,
            **{**pipes, **popen},
        )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.kill()
        self.process.__exit__(*error)

    def members(self):
        """The environment of each living process, by its id."""
        found = {}
        for path in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                words = (path / "environ").read_bytes().decode(errors="replace").split("\0")
                if f"TEST_JOB={self.mark}" in words:
                    found[int(path.name)] = dict(word.partition("=")[::2] for word in words)
        return found

    def ranks(self):
        """The process of each rank that a launcher has started."""
        numbers = {pid: env.get("OMPI_COMM_WORLD_RANK") for pid, env in self.members().items()}
        return {int(number): pid for pid, number in numbers.items() if number}

    def signal_all(self, number):
        members = self.members()
        for pid in members:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
        return members

    def kill(self):
        """As when the machine fails: no process sees another end."""
        self.signal_all(signal.SIGSTOP)
        self.process.kill()
        wait_until(lambda: not self.signal_all(signal.SIGKILL), "the job's end")

    def line(self):
        return self.process.stdout.readline().decode()

    def finish(self):
        """The exit status, and the rest of the two streams."""
        streams = self.process.communicate(timeout=TIMEOUT_SECONDS)
        return self.process.returncode, *((text or b"").decode() for text in streams)
