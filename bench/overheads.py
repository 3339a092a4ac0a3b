"""What a user waits for besides the arithmetic: compiling, starting, and planning each step."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median

from checkpoints import checkpoint_costs
from contenders import HERE, Layout, Setting, output_of, run_program
from large import large_loops
from recovery import recovery_costs
from report import spread
from workloads import PROGRAMS

STARTS = 30
STEP_COUNTS = (1_000, 10_000, 100_000)


def milliseconds(action: Callable[[], object], repeats: int) -> str:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(1e3 * (time.perf_counter() - start))
    return f"{spread(times)} ms"


def compile_times(setting: Setting, layouts: list[Layout]) -> Iterator[str]:
    for path in sorted((HERE.parent / "samples").glob("*.tsl")):
        action = partial(setting.compile, path.stem, path.read_text())
        yield f"compiling and linking samples/{path.name}: {milliseconds(action, setting.rounds)}"


def start_times(setting: Setting, layouts: list[Layout]) -> Iterator[str]:
    program = setting.compile("small_steps", (PROGRAMS / "small_steps.tsl").read_text())
    yield f"a whole run of one small step: {milliseconds(partial(output_of, program), STARTS)}"
    cached = partial(output_of, setting.stagc, "run", PROGRAMS / "small_steps.tsl")
    cached()
    yield f"the same through `stagc run`, cached: {milliseconds(cached, STARTS)}"


def small_steps(setting: Setting, layouts: list[Layout]) -> Iterator[str]:
    """Time for each step and peak memory should not grow with the number of steps."""
    program = setting.compile("small_steps", (PROGRAMS / "small_steps.tsl").read_text())
    memory = setting.folder / "memory"
    for layout in layouts:
        for steps in STEP_COUNTS:
            command = ["time", "--format=%M", f"--output={memory}", program, f"steps={steps}"]
            times, peaks = [], []
            for _ in range(setting.rounds):
                times.append(1e6 * run_program(*command, *layout.options()).seconds / steps)
                peaks.append(int(memory.read_text()) / 1024)
            yield (
                f"{steps:,} small steps on {layout}: {spread(times)} us each, "
                f"{median(peaks):.1f} MiB in the largest process"
            )


def embedded_calls(setting: Setting, layouts: list[Layout]) -> Iterator[str]:
    folder, build = setting.folder, setting.stagc.resolve().parent
    library, application = folder / "libembedded.so", folder / "embedded"
    output_of(setting.stagc, PROGRAMS / "embedded.tsl", "--library", "-o", library)
    output_of(
        *("mpicc", "-O2", HERE / "embedded.c", "-o", application, f"-I{build}/include", library),
        *(build / "lib/libstag.so", f"-Wl,-rpath,{folder}:{build}/lib"),
    )
    launcher = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n"]
    for layout in layouts:
        command = [*launcher, layout.ranks, application, layout.threads]
        rounds = [output_of(*command).split() for _ in range(setting.rounds)]
        call, with_read = (spread([float(times[k]) for times in rounds]) for k in range(2))
        yield f"an embedded call on {layout}: {call} us, or {with_read} us with its result read"


OVERHEADS = {
    "compile": compile_times,
    "startup": start_times,
    "small_steps": small_steps,
    "embedded": embedded_calls,
    "large_loops": large_loops,
    "recovery": recovery_costs,
    "checkpoints": checkpoint_costs,
}
