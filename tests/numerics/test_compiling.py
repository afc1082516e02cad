"""The cache of compiled code never changes a result, and never fails a call."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import survacc

PACKAGE = Path(survacc.__file__).parent
# The weight below rank 2, where 5 stands at rank 1 and 8 at rank 2. A tie earns half.
JOB = """
import numpy as np
from survacc.numerics import compiled, tree
from sweep import below
print(below(tree.new_tree(3, np.ones(1)), np.arange(3, dtype=np.int32)))
print(sum(below._built.stats.cache_hits.values()))
"""
SWEEP = """
from survacc.numerics.compiled import kernel
from survacc.numerics.tree import tree_add, tree_below, tree_clear

@kernel
def below(tree, ranks):
    top = tree_clear(tree, ranks)
    tree_add(tree, top, 1, 5.0)
    tree_add(tree, top, 2, 8.0)
    return tree_below(tree, top, 2)
"""


@pytest.fixture
def site(tmp_path):
    """An installation of its own, with a kernel whose file no upgrade touches."""
    shutil.copytree(PACKAGE, tmp_path / "survacc", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "sweep.py").write_text(SWEEP)
    return tmp_path


def start(site, before="", **environment):
    environment = os.environ | {"PYTHONPATH": str(site)} | environment
    environment.pop("NUMBA_CACHE_DIR", None)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-c", before + JOB], env=environment, **pipes)


def finish(process):
    """The kernel's answer, and whether it came from the cache."""
    output, errors = process.communicate()
    assert process.returncode == 0, errors.decode()
    answer, hits = output.split()
    return float(answer), bool(int(hits))


@pytest.mark.parametrize(
    ("old", "new", "answer"),
    [("return 0.5 * float(doubled)", "return 0.25 * float(doubled)", 4.5), ("_LEAVES = ", None, 9)],
    ids=["a function that the kernel calls", "a constant"],
)
def test_an_upgrade_recompiles(site, old, new, answer):
    assert [finish(start(site)) for _ in range(2)] == [(9, False), (9, True)]
    tree = site / "survacc" / "numerics" / "tree.py"
    source = tree.read_text()
    assert old in source
    tree.write_text(source.replace(old, new) if new else source + "_MOST_INNER_LEVELS = 6\n")
    assert finish(start(site)) == (answer, False)
    assert len(list(site.rglob("sweep.below-*"))) == 1


def test_a_damaged_file_is_rebuilt(site):
    finish(start(site))
    [path] = site.rglob("sweep.below-*")
    whole = path.read_bytes()
    for damaged in (b"", whole[:-2000] + bytes(100) + whole[-1900:]):
        path.write_bytes(damaged)
        assert finish(start(site)) == (9, False)
    assert finish(start(site)) == (9, True)


def test_processes_may_write_at_once(site):
    assert {finish(process)[0] for process in [start(site) for _ in range(3)]} == {9}
    assert finish(start(site)) == (9, True)


@pytest.mark.parametrize("write", ["tempfile.TemporaryFile", "pathlib.Path.write_bytes"])
def test_nothing_need_be_writable(site, write):
    # numba probes each directory with a temporary file. A full disk passes that probe.
    refusal = f"import pathlib, tempfile\ndef no(*_, **__): raise OSError(28, 'no')\n{write} = no\n"
    assert [finish(start(site, refusal)) for _ in range(2)] == [(9, False)] * 2


def test_without_the_compiler_the_call_says_why(site):
    errors = start(site, NUMBA_DISABLE_JIT="1").communicate()[1].decode()
    assert "RuntimeError: survacc cannot run with NUMBA_DISABLE_JIT" in errors


def test_a_terminal_is_told_of_compiling_and_only_then(site):
    terminal = "import sys; sys.stderr = sys.stdout; sys.stdout.isatty = lambda: True\n"
    first, second = (start(site, terminal).communicate()[0].decode() for _ in range(2))
    assert first.count("compiling") == 1
    assert "compiling" not in second
