"""Times stagc's programs beside their peers, interleaved, on the same inputs and cores.

A time is for one step of a program's loop. It leaves out loading, starting and the first step, for
the peers too. NAME@SCALE is a workload with SCALE times the work. Generated inputs and the peers'
tuning are kept in $STAG_BENCH_CACHE, which clones can share.
"""

import argparse
import json
import os
import re
import signal
import sys
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import report
from chart import chart
from contenders import HERE, BenchError, Layout, Setting
from machine import Machine, measure_machine
from measure import Measurement, measure
from overheads import OVERHEADS
from shapes import SHAPES, scaled
from workloads import DENSE, IN_ORDER, SPARSE, VARIANTS, Workload

BUILD = HERE.parent / "build"
GROUPS = {
    "dense": DENSE,
    "sparse": SPARSE,
    "in_order": IN_ORDER,
    "shapes": SHAPES,
    "variants": VARIANTS,
    "tenth": [scaled(workload, 0.1) for workload in DENSE + SPARSE],
    "tenfold": [scaled(workload, 10) for workload in DENSE + SPARSE],
}
DEFAULT_GROUPS = ["dense", "sparse"]
WORKLOADS = {workload.name: workload for group in GROUPS.values() for workload in group}
NAMES = {group: [workload.name for workload in members] for group, members in GROUPS.items()}
NAMES["overheads"] = list(OVERHEADS)
PEERS = sorted({peer for workload in WORKLOADS.values() for peer in workload.peers})


def layout(word: str) -> Layout:
    if not (match := re.fullmatch(r"([1-9]\d*)x([1-9]\d*)", word)):
        raise ValueError(word)
    return Layout(int(match[1]), int(match[2]))


def find_workload(name: str) -> Workload | None:
    match = re.fullmatch(r"(\w+)@(\d*\.?\d+)", name)
    if match and match[1] in WORKLOADS and float(match[2]) > 0:
        return scaled(WORKLOADS[match[1]], float(match[2]))
    return WORKLOADS.get(name)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=__doc__,
        epilog="\n".join(f"{group}: {' '.join(names)}" for group, names in NAMES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="workloads or groups (default: dense sparse)")
    add(
        "--quick",
        action="store_true",
        help="a tenth of the work, 2 rounds, threads only, no tuning",
    )
    add("--scale", type=float, help="multiply the work of a step by this")
    add("--rounds", type=int, help="runs of each contender (default: 5)")
    add("--prepare", action="store_true", help="only make the inputs and tune the peers")
    add("--layout", type=layout, action="append", metavar="RANKSxTHREADS", help="ours; repeatable")
    add("--peer", choices=[*PEERS, "none"], action="append", help="only this peer; repeatable")
    add("--peers-only", action="store_true", help="leave stagc out")
    add("--cores", type=int, help="how many cores everyone gets (default: all)")
    add("--cpu", help="the processor that stagc compiles for; the peers use this machine's")
    add("--output", type=Path, default=BUILD / "bench", help="where the results and the chart go")
    add("--stagc", type=Path, default=BUILD / "stagc", help=argparse.SUPPRESS)
    options = parser.parse_args()
    options.names = [x for name in options.names or DEFAULT_GROUPS for x in NAMES.get(name, [name])]
    if unknown := {x for x in options.names if x not in OVERHEADS and not find_workload(x)}:
        parser.error(f"no benchmark is named {', '.join(sorted(unknown))}")
    if any(x is not None and not x > 0 for x in (options.scale, options.rounds, options.cores)):
        parser.error("--scale, --rounds and --cores must be positive")
    return options


def prepare_environment(cores: int | None, folder: Path) -> int:
    """Sets up what every contender inherits, and returns the number of cores."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    # These would keep OpenBLAS from choosing its best kernels.
    os.environ.pop("OPENBLAS_CORETYPE", None)
    os.environ.pop("OPENBLAS_L2_SIZE", None)
    os.environ.update(
        OMPI_MCA_btl="self,vader", OMPI_MCA_oob_tcp_if_include="lo", XDG_CACHE_HOME=str(folder)
    )
    return len(os.sched_getaffinity(0))


def choose_layouts(options: argparse.Namespace, cores: int) -> list[Layout]:
    if options.peers_only:
        return []
    ranks = [] if options.quick or cores == 1 else [Layout(cores, 1)]
    return list(options.layout or [Layout(1, cores), *ranks])


def save(results: list[Measurement], machine: Machine, setting: Setting, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    record = {"machine": asdict(machine), "scale": setting.scale, "flags": setting.compile_flags}
    text = json.dumps({**record, "workloads": [asdict(result) for result in results]}, indent=1)
    (folder / "results.json").write_text(text + "\n")
    (folder / "results.md").write_text(f"{machine}\n\n{report.summary(results, machine)}\n")
    caption = f"{machine.processor}, {machine.cores} cores; layouts are ranks x threads"
    (folder / "chart.svg").write_text(chart(results, caption))
    print(f"Wrote results.json, results.md and chart.svg in {folder}")


def chosen_peers(options: argparse.Namespace, workload: Workload) -> list[str]:
    return [peer for peer in workload.peers if peer in (options.peer or PEERS)]


def prepare_all(options: argparse.Namespace, setting: Setting) -> list[str]:
    for workload in filter(None, map(find_workload, options.names)):
        measure(replace(setting, rounds=0), workload, [], chosen_peers(options, workload))
        print(f"{workload.name} is ready", flush=True)
    return []


def run_all(options: argparse.Namespace, setting: Setting) -> list[str]:
    """Returns the names that failed. One failure does not stop the others."""
    layouts = choose_layouts(options, setting.cores)
    machine = measure_machine(setting)
    print(f"{machine}\nScale {setting.scale:g}; medians and ranges of {setting.rounds} rounds.\n")
    results, failed = [], []
    for name in options.names:
        try:
            if workload := find_workload(name):
                results.append(measure(setting, workload, layouts, chosen_peers(options, workload)))
                print(report.details(results[-1], machine))
            else:
                print(*OVERHEADS[name](setting, layouts), sep="\n")
        except BenchError as error:
            print(f"{name}: FAILED: {error}")
            failed.append(name)
        print(flush=True)
    if compared := [result for result in results if result.ours and result.peers]:
        print(report.summary(compared, machine))
        save(compared, machine, setting, options.output)
    return failed


def main() -> None:
    options = parse_arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))  # So that the peers stop too.
    with TemporaryDirectory(prefix="stagc-bench-") as folder:
        setting = Setting(
            stagc=options.stagc,
            compile_flags=(f"--cpu={options.cpu}",) if options.cpu else (),
            cores=prepare_environment(options.cores, Path(folder)),
            scale=options.scale or (0.1 if options.quick else 1.0),
            rounds=options.rounds or (2 if options.quick else 5),
            tune=not options.quick,
            cache=Path(os.environ.get("STAG_BENCH_CACHE", BUILD / "bench")),
            folder=Path(folder),
        )
        try:
            failed = (prepare_all if options.prepare else run_all)(options, setting)
        except BenchError as error:
            sys.exit(str(error))
        finally:
            for server in setting.servers.values():
                server.stop()
        if failed:
            sys.exit(f"failed: {' '.join(failed)}")


if __name__ == "__main__":
    main()
