"""Run chains side by side until they converge or their budget ends.

Chains are threads: the kernels release the interpreter's lock, the data are not copied, and an
interrupt leaves no worker behind.
"""

from __future__ import annotations

import math
import threading
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bayesbic.fitting.convergence import Convergence, diagnose
from bayesbic.fitting.progress import Report
from bayesbic.fitting.uncovered import Sketch, largest_rhat
from bayesbic.inference.steps import Chain, Sampler, Schedule
from bayesbic.io.interrupts import is_asked_to_stop, postpone


@dataclass(frozen=True)
class Storage:
    """What is kept of each chain."""

    traced: frozenset[str]  # variables small enough to keep at every draw
    complete_draws: int  # the most draws to keep of every variable
    judged: tuple[str, ...]  # variables on which convergence is judged, beside the monitors


@dataclass(frozen=True)
class Run:
    """Finished chains, all of one length."""

    chains: list[Chain]
    convergence: Convergence
    stopped_by: str  # "convergence", "budget", "separate modes", "draws" or "interrupt"


class _Runner:
    """Advances one chain and stores its draws."""

    def __init__(self, step: Sampler, warmup: int, storage: Storage) -> None:
        self.chain = Chain(step)
        self.warmup = warmup
        self.storage = storage
        self.sweeps = 0
        self.stride = 1
        self.monitored: list[str] = []
        self.sketches = {
            name: Sketch(step, name) for name in storage.judged if name not in storage.traced
        }

    def run_until(self, draws: int, stop: threading.Event) -> None:
        while self.sweeps < self.warmup + draws and not stop.is_set():
            self.chain.step.advance()
            self.sweeps += 1
            if self.sweeps > self.warmup:
                self._store()

    def _store(self) -> None:
        chain, step = self.chain, self.chain.step
        complete = len(chain.trace) % self.stride == 0
        values = step.record(step.current(complete))
        monitors = step.monitors()
        self.monitored = list(monitors)
        small = {name: values[name] for name in values if name in self.storage.traced}
        chain.trace.append(small | monitors)
        for sketch in self.sketches.values():
            sketch.add(values)
        if complete:
            chain.draws.append(values)
            if len(chain.draws) > self.storage.complete_draws:
                del chain.draws[1::2]
                self.stride *= 2


def run_chains(
    step: Sampler,
    schedule: Schedule,
    storage: Storage,
    rng: np.random.Generator,
    workers: int,
    report: Report,
) -> Run:
    """Warm up, then draw in growing batches. A signal ends the run and keeps what was drawn."""
    runners = [
        _Runner(step.spawn(own, schedule.warmup), schedule.warmup, storage)
        for own in rng.spawn(schedule.chains)
    ]
    stop = threading.Event()
    target, stopped_by = 0, None
    postpone()
    with ThreadPoolExecutor(workers) as pool:
        try:
            _advance(pool, runners, 0, stop, report)
            while stopped_by is None:
                target = min(max(schedule.draws, math.ceil(1.4 * target)), schedule.max_draws)
                _advance(pool, runners, target, stop, report)
                stopped_by = _reason_to_stop(_diagnose(runners), target, schedule)
        except KeyboardInterrupt:
            stopped_by = "interrupt"
        finally:
            stop.set()
    runners = _even_out(runners)
    return Run([runner.chain for runner in runners], _diagnose(runners), stopped_by)


def _advance(
    pool: ThreadPoolExecutor,
    runners: list[_Runner],
    draws: int,
    stop: threading.Event,
    report: Report,
) -> None:
    pending = {pool.submit(runner.run_until, draws, stop) for runner in runners}
    planned = len(runners) * (runners[0].warmup + draws)
    while pending:
        if is_asked_to_stop():
            raise KeyboardInterrupt
        report("sampling" if draws else "warming up", sum(r.sweeps for r in runners), planned)
        done, pending = wait(pending, timeout=0.2, return_when=FIRST_EXCEPTION)
        for future in done:
            future.result()


def _diagnose(runners: list[_Runner]) -> Convergence:
    first, steps = runners[0], [runner.chain.step for runner in runners]

    def stacked(name: str) -> NDArray[np.float64]:
        return np.array([[entry[name] for entry in r.chain.trace] for r in runners], float)

    series, other_rhats = {name: stacked(name) for name in first.monitored}, {}
    for name in first.storage.judged:
        if name in first.sketches:
            sketches = [runner.sketches[name] for runner in runners]
            series[name] = np.array([one.trace[: len(first.chain.trace)] for one in sketches])
            other_rhats[name] = largest_rhat(sketches)
        elif name in first.chain.trace[0] and name not in series:
            series[name] = steps[0].comparable(steps, name, stacked(name))
    return diagnose(series, len(steps) < 2 or steps[0].share_a_mode(steps), other_rhats)


def _reason_to_stop(convergence: Convergence, draws: int, schedule: Schedule) -> str | None:
    if schedule.draws == schedule.max_draws:
        return "draws"
    if convergence.converged:
        return "convergence"
    if draws >= schedule.max_draws:
        return "budget"
    if convergence.in_separate_modes and draws > schedule.draws:
        return "separate modes"
    return None


def _even_out(runners: list[_Runner]) -> list[_Runner]:
    """After an interrupt, drop the chains that were still waiting; cut the rest to one length."""
    longest = max(len(runner.chain.trace) for runner in runners)
    if longest == 0:
        raise KeyboardInterrupt
    runners = [runner for runner in runners if 2 * len(runner.chain.trace) >= longest]
    length = min(len(runner.chain.trace) for runner in runners)
    complete = min(len(runner.chain.draws) for runner in runners)
    for runner in runners:
        del runner.chain.trace[length:], runner.chain.draws[complete:]
    return runners
