"""Times contenders in turn, so that a slow spell of the machine falls on all of them alike."""

import statistics
import timeit
from collections.abc import Callable
from typing import Any, NamedTuple

ROUNDS = 25
SAMPLE = 0.005  # seconds; a quicker call is repeated
SLOW, SLOW_STRIDE = 0.1, 8  # a call of this many seconds runs only in every eighth round

Call = Callable[[], Any]
# A contender is one call, or several ways to do its work, of which the fastest counts.
Calls = dict[str, Call | list[Call]]
Samples = dict[int, float]  # round -> seconds


class Ratio(NamedTuple):
    median: float
    spread: float  # half the distance between the quartiles


def in_turn(calls: Calls) -> dict[str, Samples]:
    ways = [
        (name, way)
        for name, call in calls.items()
        for way in (call if isinstance(call, list) else [call])
    ]
    # The first call may compile.
    once = [min(timeit.repeat(way, number=1, repeat=2)) for _, way in ways]
    samples: list[Samples] = [{} for _ in ways]
    for turn in range(ROUNDS):
        for (_, way), seconds, own in zip(ways, once, samples, strict=True):
            if seconds < SLOW:
                way()  # the contender before it has had the caches and the threads
            elif turn % SLOW_STRIDE and seconds > 2 * min(once):
                continue
            number = int(SAMPLE / seconds) + 1
            own[turn] = timeit.timeit(way, number=number) / number
    fastest_last = sorted(zip(ways, samples, strict=True), key=lambda each: -median(each[1]))
    return {name: own for (name, _), own in fastest_last}


def median(samples: Samples) -> float:
    return statistics.median(samples.values())


def ratio(above: Samples, below: Samples) -> Ratio:
    """Of times that were taken in the same round."""
    ratios = [above[turn] / below[turn] for turn in above.keys() & below.keys()]
    low, middle, high = statistics.quantiles(ratios, method="inclusive")
    return Ratio(middle, (high - low) / 2)
