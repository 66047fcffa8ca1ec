"""Somebody else's web server in a process of its own, on loopback."""

import re
import socket
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ports import free_port
from running import environment, start, until


@dataclass
class Served:
    url: str
    log: Path

    def requests(self, pattern=""):
        """The requests in its access log that match, each as "METHOD target"."""
        found = re.findall(r'"([A-Z]+ \S+) HTTP/1\.1"', self.log.read_text())
        return [request for request in found if re.search(pattern, request)]


@contextmanager
def served(folder, *words):
    """Run the command in ``folder``, with a free port in the place of ``{port}``."""
    port, log = free_port(), Path(folder, "server.log").resolve()
    with log.open("w") as file:
        process = start(
            *(str(word).replace("{port}", str(port)) for word in words),
            cwd=folder,
            stdout=file,
            stderr=subprocess.STDOUT,
            env=environment(PYTHONUNBUFFERED="1"),
        )

    def listens():
        assert process.poll() is None, log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        until(listens)
        yield Served(f"http://127.0.0.1:{port}", log)
    finally:
        process.kill()
        process.wait()
