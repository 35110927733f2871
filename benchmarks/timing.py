"""Timing two things side by side, and saying whether a ratio meets its target."""

import gc
import statistics
import time
from collections.abc import Callable


def side_by_side(*contenders: Callable[[], object], rounds: int = 5) -> list[float]:
    """Each contender's median seconds. They take turns, so that a busy spell hits all alike."""
    times: list[list[float]] = [[] for _ in contenders]
    for _ in range(rounds + 1):
        for contender, own in zip(contenders, times, strict=True):
            gc.collect()
            started = time.perf_counter()
            contender()
            own.append(time.perf_counter() - started)
    return [statistics.median(own[1:]) for own in times]  # The first round pays for imports.


def report(label: str, figures: str, met: bool) -> bool:
    print(f"{'ok    ' if met else 'MISSED'}  {label:<46} {figures}", flush=True)
    return met


def faster(label: str, ours: float, peer: str, theirs: float, target: float) -> bool:
    figures = f"{ours * 1e3:8.1f} ms   {peer} {theirs * 1e3:8.1f} ms   {theirs / ours:5.1f}x faster"
    return report(label, f"{figures} (target {target:g}x)", theirs / ours >= target)


def within(label: str, ours: float, peer: str, theirs: float, target: float) -> bool:
    figures = (
        f"{ours * 1e3:8.1f} ms   {peer} {theirs * 1e3:8.1f} ms   {ours / theirs:5.2f}x as long"
    )
    return report(label, f"{figures} (at most {target:g}x)", ours / theirs <= target)
