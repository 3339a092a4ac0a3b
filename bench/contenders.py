"""The things that are timed, ours and the peers, behind one interface."""

import json
import os
import re
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import inputs
from workloads import Workload

HERE = Path(__file__).parent


class BenchError(Exception):
    """A contender could not run, or disagrees."""


class Run(NamedTuple):
    """The time of some steps that follow an untimed one, and the result after them all."""

    seconds: float
    check: float
    note: str = ""
    stats: dict[str, Any] | None = None  # Of our whole process, loading included.


class Server:
    """The process of serve.py for one library. It is slow to start, so all workloads share it."""

    def __init__(self, name: str, threads: int) -> None:
        self.name, self.threads = name, threads
        self.process: subprocess.Popen[str] | None = None

    def is_running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def ask(self, request: Mapping[str, object]) -> Any:
        if not self.process or not self.is_running():
            command = [sys.executable, str(HERE / "serve.py"), self.name, str(self.threads)]
            self.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
            )
        assert self.process.stdout
        print(json.dumps(request), file=self.process.stdin, flush=True)
        if not (answer := self.process.stdout.readline()):
            raise BenchError(f"{self.name} stopped with status {self.process.wait()}")
        return json.loads(answer)

    def stop(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()


@dataclass(frozen=True)
class Setting:
    """What the whole run shares."""

    stagc: Path
    compile_flags: tuple[str, ...]
    cores: int
    scale: float
    rounds: int
    tune: bool
    cache: Path
    folder: Path  # For executables; temporary.
    servers: dict[str, Server] = field(default_factory=dict)

    def compile(self, name: str, source: str) -> Path:
        path = self.folder / f"{name}.tsl"
        path.write_text(source)
        output_of(self.stagc, path, "-o", self.folder / name, *self.compile_flags)
        return self.folder / name

    def compile_c(self, name: str, *libraries: str, compiler: str = "gcc") -> Path:
        path = self.folder / f"{name}-c"
        if not path.exists():
            flags = ("-O3", "-march=native", "-fopenmp")
            output_of(compiler, *flags, HERE / "peers" / f"{name}.c", "-o", path, *libraries, "-lm")
        return path


def output_of(*command: object, env: dict[str, str] | None = None) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(
        words, capture_output=True, text=True, check=False, env={**os.environ, **(env or {})}
    )
    if done.returncode:
        raise BenchError(f"{Path(words[0]).name} failed: {done.stderr.strip()}")
    return done.stdout


def run_program(*command: object) -> Run:
    """Runs a TSL program that prints `seconds` and `check`."""
    values = dict(re.findall(r"^(\w+) = (\S+)$", output_of(*command), re.MULTILINE))
    return Run(float(values["seconds"]), float(values["check"]))


class Contender(ABC):
    name: str
    # The values of its one tuning knob, the likeliest first.
    choices: tuple[int, ...] = (0,)

    @abstractmethod
    def run(self, steps: int, choice: int) -> Run: ...

    def close(self) -> None:  # noqa: B027 (most hold nothing)
        """Releases any process, until the next run."""


class Layout(NamedTuple):
    ranks: int
    threads: int

    def __str__(self) -> str:
        return f"{self.ranks}x{self.threads}"

    def options(self) -> list[str]:
        return [f"--threads={self.threads}", *([f"--ranks={self.ranks}"] if self.ranks > 1 else [])]


class Ours(Contender):
    def __init__(self, program: Path, data: Path, layout: Layout) -> None:
        self.name = f"stagc {layout}"
        files = [f"{path.stem}={path}" for path in data.iterdir()]
        self.stats = program.with_name(f"{program.name}.json")
        self.command = [program, *files, *layout.options(), f"--stats={self.stats}"]

    def run(self, steps: int, choice: int) -> Run:
        run = run_program(*self.command, f"steps={steps}")
        return run._replace(stats=json.loads(self.stats.read_text()))


class PythonPeer(Contender):
    def __init__(self, name: str, server: Server, workload: Workload, data: Path) -> None:
        self.name = name
        self.server = server
        self.arguments = workload.peer_arguments
        self.request = {"workload": workload.program, "inputs": str(data)}
        if name == "dask":
            self.choices = tuple(server.threads * factor for factor in (2, 1, 4, 16, 32))

    def run(self, steps: int, choice: int) -> Run:
        arguments = self.arguments | ({"parts": choice} if choice else {})
        return Run(**self.server.ask(self.request | {"steps": steps, "arguments": arguments}))

    def close(self) -> None:
        if self.server.is_running():
            self.server.ask({})


def size_and_files(data: Path) -> list[object]:
    size = len(next(iter(inputs.load(data, mapped=True).values())))
    return [size, *sorted(data.iterdir())]


class PlainC(Contender):
    name = "c"

    def __init__(self, setting: Setting, workload: Workload, data: Path) -> None:
        self.command = [setting.compile_c("in_order"), workload.program]
        self.operands = size_and_files(data)

    def run(self, steps: int, choice: int) -> Run:
        return Run(**json.loads(output_of(*self.command, steps, *self.operands)))


class Scalapack(Contender):
    name = "scalapack"
    choices = (256, 128, 512)

    def __init__(self, setting: Setting, data: Path) -> None:
        program = setting.compile_c("pdgemm", "-lscalapack-openmpi", "-lopenblas", compiler="mpicc")
        options = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
        self.command = ["mpirun", *options, "-n", setting.cores, program]
        self.operands = size_and_files(data)

    def run(self, steps: int, choice: int) -> Run:
        one_thread = {"OPENBLAS_NUM_THREADS": "1"}
        text = output_of(*self.command, choice, steps, *self.operands, env=one_thread)
        return Run(**json.loads(text))


def start_peer(setting: Setting, name: str, workload: Workload, data: Path) -> Contender:
    if name == PlainC.name:
        return PlainC(setting, workload, data)
    if name == Scalapack.name:
        return Scalapack(setting, data)
    if name not in setting.servers:
        setting.servers[name] = Server(name, setting.cores)
    return PythonPeer(name, setting.servers[name], workload, data)
