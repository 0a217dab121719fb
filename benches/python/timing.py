"""How every benchmark here takes a time."""

import time
from collections.abc import Callable


def seconds(run: Callable[[], object]) -> float:
    """The lower quartile of the runs that fit in a quarter of a second, or of three."""
    times: list[float] = []
    while len(times) < 3 or sum(times) < 0.25:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return sorted(times)[len(times) // 4]
