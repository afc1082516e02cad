"""The time from starting Python to a first `evaluate`, with and without compiled code on disk.

python benchmarks/start_up.py
"""

import os
import subprocess
import sys
import tempfile
import time

from racing import duration

FIRST_CALL = """
import polars as pl, survacc
df = pl.DataFrame({"time": [2, 3, 5, 7], "event": [1, 0, 1, 0], "p": [0.8, 0.3, 0.4, 0.6]})
df.survacc.evaluate(risk="p", horizon=6)
"""

with tempfile.TemporaryDirectory() as cache:
    for process in ("The first process, which compiles", "The second", "The third"):
        start = time.perf_counter()
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        subprocess.run([sys.executable, "-c", FIRST_CALL], env=environment, check=True)
        print(f"{process}: {duration(time.perf_counter() - start)}")
