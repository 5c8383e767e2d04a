"""Times contenders in turn, so that a slow spell of the machine falls on all of them alike."""

import contextlib
import statistics
import time
import timeit
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import rlhf_kernels as rk

Call = Callable[[], Any]
# A contender is one call, or several ways to do its work, of which the fastest counts.
Calls = dict[str, Call | list[Call]]
Samples = dict[int, float]  # round -> seconds


class Effort(NamedTuple):
    warm_ups: int
    rounds: int
    sample: float  # seconds; a quicker call is repeated
    slow: float  # a call of this many seconds runs only once in `slow_stride` rounds
    slow_stride: int
    idle_rounds: int = 0


# The first warm-up may compile.
FULL = Effort(warm_ups=2, rounds=25, sample=0.005, slow=0.1, slow_stride=8, idle_rounds=5)
QUICK = Effort(warm_ups=1, rounds=5, sample=0.002, slow=0.004, slow_stride=2, idle_rounds=1)
# Seconds. While a trainer waits for its GPUs, a virtual machine gives free pages back to its host.
IDLE = 3.0


class Ratio(NamedTuple):
    median: float
    spread: float  # half the distance between the quartiles


def thread_counts() -> list[int]:
    """All, then one."""
    return sorted({rk.get_num_threads(), 1}, reverse=True)


@contextlib.contextmanager
def using_threads(count: int, *libraries: Any) -> Iterator[None]:
    """Set our thread count, and that of each of these libraries, such as torch, or None."""
    with contextlib.ExitStack() as stack:
        for library in (rk, *filter(None, libraries)):
            stack.callback(library.set_num_threads, library.get_num_threads())
            library.set_num_threads(count)
        yield


def in_turn(calls: Calls, effort: Effort = FULL) -> dict[str, Samples]:
    ways = [
        (name, way)
        for name, call in calls.items()
        for way in (call if isinstance(call, list) else [call])
    ]
    once = [min(timeit.repeat(way, number=1, repeat=effort.warm_ups)) for _, way in ways]
    samples: list[Samples] = [{} for _ in ways]
    for turn in range(effort.rounds):
        for (_, way), seconds, own in zip(ways, once, samples, strict=True):
            if seconds < effort.slow:
                way()  # the contender before it has had the caches and the threads
            elif turn % effort.slow_stride and seconds > 2 * min(once):
                continue
            number = int(effort.sample / seconds) + 1
            own[turn] = timeit.timeit(way, number=number) / number
    fastest_last = sorted(zip(ways, samples, strict=True), key=lambda each: -median(each[1]))
    return {name: own for (name, _), own in fastest_last}


def after_idling(call: Call, effort: Effort = FULL) -> float:
    """The median time of a call that is made once a step, as a trainer's is."""
    times = []
    call()
    for _ in range(effort.idle_rounds):
        time.sleep(IDLE)
        times.append(timeit.timeit(call, number=1))
    return statistics.median(times)


def median(samples: Samples) -> float:
    return statistics.median(samples.values())


def ratio(above: Samples, below: Samples) -> Ratio:
    """Of times that were taken in the same round."""
    ratios = [above[turn] / below[turn] for turn in above.keys() & below.keys()]
    low, middle, high = statistics.quantiles(ratios, method="inclusive")
    return Ratio(middle, (high - low) / 2)
