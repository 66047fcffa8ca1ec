"""A real Dask scheduler and two worker processes, on loopback. benchmarks/jobs.py uses it too."""

import sys
from contextlib import ExitStack, contextmanager

from ports import free_port
from running import start, until


@contextmanager
def dask_cluster(home, env=None):
    """Gives the address, the scheduler and the workers, which run in the new folder ``home``."""
    address = f"tcp://127.0.0.1:{free_port()}"
    home.mkdir()
    quiet = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:

        def launch(name, *words):
            log = stack.enter_context((home / name).open("w"))
            options = {"cwd": home, "env": env, "stdout": log, "stderr": log}
            process = start(sys.executable, "-m", "dask", *words, *quiet, **options)
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        scheduler = launch("scheduler", "scheduler", "--host", address)
        options = ["--host", "127.0.0.1", "--no-nanny", "--nthreads", "2"]
        workers = [launch(f"worker {n}", "worker", address, *options) for n in range(2)]
        until(lambda: (home / "scheduler").read_text().count("Register worker") == 2)
        yield address, scheduler, workers
