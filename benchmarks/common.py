"""What the benchmarks share: the data folder, and timing two things side by side."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path


def data(name: str) -> Path:
    """A public data set, under the folder that `GITOOL_DATA` names."""
    if not os.environ.get("GITOOL_DATA"):
        sys.exit("Set GITOOL_DATA to the folder that holds the public data sets.")
    return Path(os.environ["GITOOL_DATA"]).resolve() / name


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def measured(*arguments: object) -> tuple[float, float]:
    """The seconds that a gitool command takes, and the most gigabytes that it and its processes hold together."""
    import psutil

    start, peak = time.perf_counter(), 0
    with psutil.Popen([sys.executable, "-m", "gitool", *map(str, arguments)], stdout=subprocess.DEVNULL) as process:
        while True:
            with suppress(psutil.Error):
                peak = max(peak, sum(own.memory_info().rss for own in [process, *process.children(recursive=True)]))
            with suppress(psutil.TimeoutExpired):
                if process.wait(0.2):
                    sys.exit(f"gitool {arguments[0]} failed.")
                return time.perf_counter() - start, peak / 1e9


def side_by_side(title: str, ours: Callable[[], object], theirs: Callable[[], object], repeats: int = 3) -> float:
    """Time both in turn, print the best of each, and return how many times faster ours is."""
    times = [(seconds(ours), seconds(theirs)) for _ in range(repeats)]
    mine, other = (min(column) for column in zip(*times, strict=True))
    print(f"{title}: {mine:.4g} s against {other:.4g} s, {other / mine:.2f} times the speed", flush=True)
    return other / mine
