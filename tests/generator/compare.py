"""Runs a program in several layouts, and says how one differs from the reference."""

import re
import subprocess
import zlib
from dataclasses import dataclass

import numpy as np
from program import ROUNDED

from harness import INTERPRETED, OPTIMISED, Program, Result, assert_close

DTYPES = {
    "Int": np.int64,
    "Float": np.float32,
    "Double": np.float64,
    "ComplexFloat": np.complex64,
    "Complex": np.complex128,
}
PARAMETER = re.compile(r"^param (\w+) = (\d+);", re.MULTILINE)
INPUT = re.compile(r"^input (\w+): tensor\*?\[(\w+)\](\(.*\))", re.MULTILINE)
STAGES = ("reference", "passes", "threads", "ranks", "gpu", "deaths")
ON_GPU = "--device=gpu"
ROUNDS = 2  # How many sets of sizes each program gets.
MOST_BLOCKS_PER_MODE = 13
NOT_RUN = -1  # The status of a program that did not compile or did not end.


@dataclass
class Disagreement:
    layout: str
    kind: str  # What shrinking must keep.
    detail: str


def with_sizes(source, sizes):
    """`source`, with `sizes` as its parameters' defaults."""
    return PARAMETER.sub(lambda found: f"param {found[1]} = {sizes[found[1]]};", source)


def default_sizes(source):
    return {name: int(value) for name, value in PARAMETER.findall(source)}


def make_inputs(source, sizes):
    """Small whole numbers, a third of them 0, that depend only on the name and the shape."""
    inputs = {}
    for name, type_, modes in INPUT.findall(source):
        shape = [int(dim) if dim.isdigit() else sizes[dim] for dim in re.findall(r"\w+", modes)]
        rng = np.random.default_rng(zlib.crc32(name.encode()))
        real, imaginary = rng.integers(-5, 8, [2, *shape]) * (rng.random(shape) > 1 / 3)
        values = real + 1j * imaginary if "Complex" in type_ else real
        inputs[name] = values.astype(DTYPES[type_])
    return inputs


def unsigned_zeros(printed):
    """The order of a reduction may change the sign of a zero."""
    return re.sub(r"-0\.0(?![\de])", "0.0", printed.replace("-0.0j", "+0.0j"))


def gist(message):
    """An error's first line, without what changes as a program shrinks."""
    return re.sub(r"\d+", "", re.sub(r"^.*error: ", "", message.strip().split("\n")[0]))


def error_lines(result):
    return [line for line in result.stderr.splitlines() if "error:" in line]


def difference(expected, actual):
    """The kind and the detail of a difference, or None."""
    if actual.status != expected.status:
        detail = f"status {actual.status}, not {expected.status}\n{expected.stderr}{actual.stderr}"
        return f"status {actual.status}: {gist(actual.stderr)}", detail
    if error_lines(actual) != error_lines(expected):
        return "message", f"expected {expected.stderr}but got {actual.stderr}"
    if unsigned_zeros(actual.stdout) != unsigned_zeros(expected.stdout):
        return "printed text", f"expected\n{expected.stdout}but got\n{actual.stdout}"
    for name, values in expected.outputs.items():
        try:
            if name.startswith(ROUNDED):
                assert_close(actual[name], values)
            else:
                np.testing.assert_array_equal(actual[name], values, strict=True)
        except AssertionError as error:
            return "values", f"output {name}:{error}"
    return None


class Trial:
    """One program text in a folder of its own. It is compiled once, if at all."""

    def __init__(self, source, folder):
        self.source = source
        (folder / "prog.tsl").write_text(source)
        self.program = Program(folder / "prog.tsl", folder)
        self.gpu_program = Program(folder / "prog.tsl", folder / "gpu", ["--target=cuda"])
        self.gpu_program.folder.mkdir()

    def run(self, layout, sizes):
        given = {name: sizes[name] for name in default_sizes(self.source)}
        inputs = make_inputs(self.source, sizes)
        program = self.gpu_program if ON_GPU in layout else self.program
        try:
            return program.run(layout, status=None, **given, **inputs)
        except AssertionError as error:  # The compiler failed: the command, its status, its words.
            return Result(NOT_RUN, "", str(error).split("\n", 2)[-1])
        except (subprocess.TimeoutExpired, FileNotFoundError) as error:
            return Result(NOT_RUN, "", f"{type(error).__name__}\n{error}")

    def check(self, layouts, sizes, may_fail):
        """The first disagreement, or None. `may_fail` allows the reference a run-time error."""
        expected = self.run(INTERPRETED, sizes)
        failed_running = expected.status == 1 and re.match(r"\S+tsl:\d+: error:", expected.stderr)
        if expected.status != 0 and not (may_fail and failed_running):
            return Disagreement(INTERPRETED, gist(expected.stderr), expected.stderr)
        for layout in layouts:
            if found := layout != INTERPRETED and difference(expected, self.run(layout, sizes)):
                return Disagreement(layout, *found)
        return None


def plan_layouts(random, sizes, stage, round_):
    """The layouts for one round, up to `stage`. Ranks are slow to start, so they get one run."""
    least = 1 + max(sizes.values()) // MOST_BLOCKS_PER_MODE
    blocks = [least + extra for extra in (0, 1, 2, 3, 4, 6)]
    threads = f"--block={random.choice(blocks)} --threads={random.choice([1, 2, 3])}"
    ranks = f"--block={random.choice(blocks)} --threads=1 --ranks={random.randint(1, 5)}"
    ranks = ranks.partition(" ")[2] if random.random() < 0.15 else ranks
    if stage in ("reference", "passes"):
        return [OPTIMISED] if stage == "passes" else []
    if stage == "gpu":
        return [ON_GPU, f"{ON_GPU} {threads}"] if round_ > 0 else [f"{ON_GPU} {ranks}"]
    if stage == "deaths":
        count = random.randint(2, 5)
        victims = random.sample(range(count), min(count - 1, random.choice([1, 2, 2, 3])))
        drill = ",".join(f"{rank}:{random.randint(1, 10)}" for rank in victims)
        return [f"--block={random.choice(blocks)} --ranks={count} --recover --drill={drill}"]
    if round_ > 0:
        return ["", threads]
    return [OPTIMISED, ranks if stage == "ranks" else threads]
