"""Holds one Python peer and its inputs in a process of its own, away from others' thread pools.

usage: serve.py PEER THREADS

Each line read asks for a run, as JSON with `workload`, `inputs`, `steps` and `arguments`, and is
answered by a Run. An empty request frees the inputs.
"""

import functools
import importlib
import json
import sys
import time
from pathlib import Path

import numpy as np

import inputs
from peers import Steps


def run(steps: Steps, count: int) -> dict[str, float]:
    result = next(steps)
    start = time.perf_counter()
    for _ in range(count):
        result = next(steps)
    seconds = time.perf_counter() - start
    entries = np.asarray(result).astype(np.float64, copy=False).ravel()
    return {"seconds": seconds, "check": float(np.einsum("i,i", entries, entries))}


def main() -> None:
    peer, threads = sys.argv[1:]
    module = importlib.import_module(f"peers.with_{peer}")
    note = module.prepare(int(threads))
    load = functools.lru_cache(maxsize=1)(inputs.load)
    for line in sys.stdin:
        answer = {"note": note}
        if request := json.loads(line):
            start = getattr(module, request["workload"])
            answer |= run(
                start(**load(Path(request["inputs"])), **request["arguments"]), request["steps"]
            )
        else:
            load.cache_clear()
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
