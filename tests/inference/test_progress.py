"""A progress bar leaves the process as it found it."""

import io
import subprocess
import sys
from types import SimpleNamespace

import pytest

from survacc.inference import progress
from survacc.inference.executors import run_tasks

UNTOUCHED = """
import multiprocessing, sys, threading
from survacc.inference.progress import progress_bar
for is_terminal in (False, True):
    sys.stderr.isatty = lambda: is_terminal
    with progress_bar("work", 2) as bar:
        assert bar.disable != is_terminal
        bar.update()
assert threading.active_count() == 1
multiprocessing.set_start_method("spawn")
"""


def test_no_thread_is_started_and_the_start_method_is_left_to_the_user():
    subprocess.run([sys.executable, "-c", UNTOUCHED], check=True)


@pytest.mark.parametrize("kind", ["none", "closed", "logger"])
def test_work_goes_on_in_silence_without_a_real_stderr(kind, monkeypatch):
    closed, logged = io.StringIO(), []
    closed.close()
    streams = {"none": None, "closed": closed, "logger": SimpleNamespace(write=logged.append)}
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)
    monkeypatch.setattr(sys, "stderr", streams[kind])
    assert run_tasks(str, range(3), executor=None, label="work") == ["0", "1", "2"]
    assert logged == []
