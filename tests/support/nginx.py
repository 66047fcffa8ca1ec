"""Debian's nginx on loopback, started and ended by a test or a benchmark.

with Nginx(folder, server="limit_req zone=z;", http="limit_req_zone ...;") as nginx:
    client.get(nginx / "index.html")
"""

import asyncio
import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from ports import free_port

_CONFIG = """
daemon off;
master_process off;  # one process, which keeps our user and so can read a private folder
pid nginx.pid;
error_log error.log;
events {{ worker_connections 1000; }}
http {{
    types {{ text/html html; application/json json; application/xml xml; text/plain txt; }}
    log_format hits '$msec $status $connection $request_uri';
    access_log access.log hits;
    {temporary_paths}
    {http}
    server {{
        listen 127.0.0.1:{port} {tls};
        root "{root}";
        {server}
    }}
}}
"""
_TEMPORARY = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


@dataclass
class Hit:
    at: float
    status: int
    connection: int
    target: str


class Nginx:
    """Serves the folder ``root``. ``http`` and ``server`` are directives for those blocks.

    With ``tls``, ``ca`` is the file of the authority that signed its certificate.
    """

    def __init__(self, root=None, *, server="", http="", tls=False):
        self.home = Path(tempfile.mkdtemp(prefix="nginx-"))
        self.port = free_port()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self._process = None
        if tls:
            server = f"{self._certify()}\n{server}"
        config = _CONFIG.format(
            temporary_paths=" ".join(f"{kind}_temp_path {kind};" for kind in _TEMPORARY),
            http=http,
            port=self.port,
            tls="ssl" if tls else "",
            root=Path(root or self.home / "empty").resolve(),
            server=server,
        )
        (self.home / "nginx.conf").write_text(config)

    def _certify(self):
        import trustme

        authority, self.ca = trustme.CA(), str(self.home / "ca.pem")
        authority.cert_pem.write_to_path(self.ca)
        pair = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
        pair.write_to_path(self.home / "site.pem")
        return "ssl_certificate site.pem; ssl_certificate_key site.pem;"

    def start(self):
        """Returns once it listens. After ``stop``, it starts again on the same port."""
        program = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
        assert program, "nginx is not installed (apt-get install nginx-light)"
        (pid := self.home / "nginx.pid").unlink(missing_ok=True)
        log = self.home / "error.log"
        self._process = subprocess.Popen([program, "-p", self.home, "-c", "nginx.conf", "-e", log])
        deadline = time.monotonic() + 30
        while not pid.exists():  # written after the port is open
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                raise RuntimeError(f"nginx did not start: {log.read_text()}")
            time.sleep(0.005)

    def stop(self):
        """Kill it, with its open connections."""
        if self._process is not None:
            self._process.kill()
            self._process.wait()

    @property
    def hits(self):
        """The requests that it has answered, from its access log."""
        lines = (self.home / "access.log").read_text().split("\n")[:-1]
        fields = (line.split(" ", 3) for line in lines)
        return [Hit(float(at), int(status), int(n), target) for at, status, n, target in fields]

    def __truediv__(self, path):
        return f"{self.url}/{path}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()
        shutil.rmtree(self.home)


@contextlib.contextmanager
def with_round_trip(nginx, seconds):
    """The URL of a relay to ``nginx`` that delays the bytes by half of ``seconds`` each way."""
    loop, ended = asyncio.new_event_loop(), asyncio.Event()

    async def pass_on(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(2**20):
                await asyncio.sleep(seconds / 2)
                writer.write(data)

    async def relay(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.CancelledError):
            answers, requests = await asyncio.open_connection("127.0.0.1", nginx.port)
            await asyncio.gather(pass_on(reader, requests), pass_on(answers, writer))

    async def serve():
        server = await asyncio.start_server(relay, sock=listener)
        await ended.wait()
        server.close()

    def run():
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(serve())

    listener = socket.create_server(("127.0.0.1", 0))
    url = f"{nginx.url.rpartition(':')[0]}:{listener.getsockname()[1]}"
    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield url
    finally:
        loop.call_soon_threadsafe(ended.set)
        thread.join()
