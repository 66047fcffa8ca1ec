"""Ports that stay free until a test's server binds them, or while it is meant to be down.

The kernel hands out ports from 32768 up, to any test's server or connection. These are below
that, and each pytest-xdist worker has a block of its own.
"""

import itertools
import os
import random
import socket

_BLOCK = 500
_FIRST = 20_000 + _BLOCK * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw23")[2:]) % 24)
_turns = itertools.count(random.SystemRandom().randrange(_BLOCK))


def free_port():
    for _ in range(_BLOCK):
        port = _FIRST + next(_turns) % _BLOCK
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            continue
        return port
    raise OSError(f"all {_BLOCK} ports from {_FIRST} are in use")
