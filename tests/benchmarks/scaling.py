"""`make bench ARGS=scaling`: every feature at a tiny size, a usual size and ten times that.

More words select the cases whose names hold them all: `ARGS="scaling star discrete"`.
Growth is the ratio of the last two processor times, so 10 is linear.
"""

import ctypes
import gc
import multiprocessing
import signal
import sys
import time
from contextlib import suppress

import scaling_features
import scaling_shapes
from worker import megabytes, reset_peak

CASES = {**scaling_shapes.CASES, **scaling_features.CASES}
PATIENCE = 120  # seconds for the three sizes of one case
STEEP = 35  # ten times the data leave the cache, which alone can triple the time for each item
NOTICEABLE = 0.1  # seconds, below which growth is noise


def measure(prepare, size):
    """Seconds, processor seconds and peak megabytes. A short job is the best of up to five runs."""
    run = prepare(size)
    with suppress(AttributeError):  # glibc alone has it
        ctypes.CDLL(None).malloc_trim(0)  # or memory that earlier runs freed would hide the peak
    before, times = reset_peak(), []
    while len(times) < 5 and sum(wall for wall, _ in times) < 0.1:
        wall, processor = time.perf_counter(), time.process_time()
        run()
        times.append((time.perf_counter() - wall, time.process_time() - processor))
    return *map(min, zip(*times, strict=True)), megabytes("VmHWM") - before


def survey(name):
    signal.alarm(PATIENCE)  # which ends this process
    prepare, tiny, usual = CASES[name]
    prepare(usual)()  # larger sizes load further kernels
    least, middle, most = (measure(prepare, size) for size in (tiny, usual, 10 * usual))
    if most[1] > STEEP * middle[1]:  # it may have had a kernel to compile
        most = measure(prepare, 10 * usual)
    growth = most[1] / middle[1]
    steep = growth > STEEP and most[1] > NOTICEABLE
    print(
        f"{name:50}{usual:9,}{least[0]:10.2g}{middle[0]:10.3g}{most[0]:10.3g}{most[1]:10.3g}"
        f"{middle[2]:7.0f}{most[2]:8.0f}{growth:8.1f}{'  STEEP' * steep}",
        flush=True,
    )
    sys.exit(steep)


def report(words):
    """Whether every case ended, and grew no faster than its job."""
    print(
        f"{'case':50}{'usual n':>9}{'tiny s':>10}{'usual s':>10}{'10× s':>10}{'10× cpu':>10}"
        f"{'MB':>7}{'10× MB':>8}{'growth':>8}",
        flush=True,
    )
    passed = True
    for name in (name for name in CASES if all(word in name for word in words)):
        prepare, tiny, _ = CASES[name]
        with suppress(Exception):  # the child will report it
            prepare(tiny)()  # in this process, so that each kernel is loaded only once
        gc.freeze()  # or the child's collector would copy every page that it visits
        child = multiprocessing.get_context("fork").Process(target=survey, args=(name,))
        child.start()
        child.join()
        if child.exitcode == -signal.SIGALRM:
            print(f"{name:50}did not end within {PATIENCE} s", flush=True)
        passed &= child.exitcode == 0
    return passed


if __name__ == "__main__":
    sys.exit(not report(sys.argv[1:]))
