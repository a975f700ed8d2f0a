"""Threads give way to processes when they only wait for each other."""

import os
import time

import pytest

from belkit.study.forward import machines, processes


def waiting(seconds, job):
    time.sleep(seconds)
    return job, os.getpid()


@pytest.mark.slow
def test_jobs_move_to_processes_once_waiting_costs_more_than_their_start(monkeypatch):
    monkeypatch.setattr(processes, "_idle", [])
    monkeypatch.setattr(machines._WhereFaster, "lost", 0.0)
    monkeypatch.syspath_prepend(os.path.dirname(__file__))
    job, two = __import__("test_machines").waiting, machines.Machines(2)
    assert {pid for _, pid in two.map(job, 0, [(k,) for k in range(20)])} == {os.getpid()}

    monkeypatch.setattr(machines, "_START", 0.05)
    order, pids = zip(*two.map(job, 0.02, [(k,) for k in range(20)]), strict=True)
    assert order == tuple(range(20)) and pids[0] == os.getpid() != pids[-1]
    processes._stop_idle()
