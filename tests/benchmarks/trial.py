"""One large program on one chip, laid out in each way and run on inputs that it has not seen."""

import contextlib
import statistics
import tempfile
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
from bench import Subject
from msgspec import structs
from peers import ORDERS, SELECTIONS, peer_links

from pgo_tool.pipeline.plans.search import link_best
from pgo_tool.pipeline.plans.splitting import link_split
from pgo_tool.simulate.run import run_workloads
from pgo_tool.support.errors import FirmwareError
from pgo_tool.verify.readback import read_back
from pgo_tool.verify.runs import board_for

_missed = []


class DoesNotFit(Exception):
    """The default link fails on one of the inputs, as it does when RAM runs out."""


class Trial:
    """Each figure is an array: for the near input, and then for each of the two other jobs."""

    def __init__(self, built, program, chip, selections=SELECTIONS, orders=ORDERS):
        self._scratch, self._peer_kinds = tempfile.TemporaryDirectory(), (selections, orders)
        try:
            with contextlib.chdir(built.folder):
                self.subject = s = Subject(built, chip, Path(self._scratch.name))
                inputs = program.near, program.score, program.second_job
                self._workloads = [
                    structs.replace(s.train, name=" ".join(a), args=a) for a in inputs
                ]
                self._plain = self._runs(s.baseline)
        except FirmwareError as failure:
            raise DoesNotFit(failure) from None

    @cached_property
    def peers(self):
        with contextlib.chdir(self.subject.built.folder):
            links = peer_links(self.subject, *self._peer_kinds)
            costs = {name: self._costs(linked) for name, linked in links}
        return {"default": self._costs(self.subject.baseline), **costs}

    def peer(self, figure, name):
        return _column(self.peers[name], figure)

    def best_peer(self, figure):
        """Whichever is best is taken for each input anew, which no user could do."""
        return np.min([self.peer(figure, name) for name in self.peers], axis=0)

    def ours(self, figure, split=False, seed=0):
        return _column(self.costs(split, seed), figure)

    def costs(self, split=False, seed=0):
        s, search = self.subject, link_split if split else link_best
        with contextlib.chdir(s.built.folder):
            return self._costs(search(s.project, s.profile, replace(s.rules, seed=seed)))

    def _runs(self, linked):
        return run_workloads(board_for(self.subject.project, linked), self._workloads, False)

    def _costs(self, linked):
        s, runs = self.subject, self._plain
        if linked is not s.baseline:
            read_back(s.project, linked)
            runs = self._runs(linked)
        same = (run.output == plain.output for run, plain in zip(runs, self._plain, strict=True))
        assert all(same), "the layout changed the program's output"
        return [run.cost for run in runs]


def _column(costs, figure):
    return np.array([getattr(cost, figure) for cost in costs])


def mean(ratios):
    return statistics.geometric_mean(ratios)


def row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    print("|---|" + "--:|" * (len(cells) - 1))


def expect(holds, target):
    if not holds:
        _missed.append(target)


def verdict():
    return "\nTargets missed:\n" + "\n".join(_missed) if _missed else None
