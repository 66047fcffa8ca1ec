"""Debian's Apache on loopback, which compresses its pages."""

import os
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from ports import free_port
from running import until

_MODULES = ("mpm_event", "authz_core", "filter", "deflate", "headers")
_LONG_AGO = 1_700_000_000


@contextmanager
def apache(files, directives=""):
    """Serves these texts by their names. Gives its URL."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)  # it does not serve as root
        for name, text in files.items():
            Path(folder, name).write_text(text)
            os.utime(Path(folder, name), (_LONG_AGO, _LONG_AGO))
        port = free_port()
        lines = [f"LoadModule {m}_module /usr/lib/apache2/modules/mod_{m}.so" for m in _MODULES]
        lines += [
            f"Listen 127.0.0.1:{port}",
            "ServerName localhost",
            "User nobody",
            "Group nogroup",
        ]
        lines += ["PidFile pid", "ErrorLog log", "DocumentRoot .", "SetOutputFilter DEFLATE"]
        Path(folder, "config").write_text("\n".join([*lines, directives, ""]))
        server = subprocess.Popen(["/usr/sbin/apache2", "-X", "-d", folder, "-f", "config"])

        def listens():
            assert server.poll() is None, "the server has ended"
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        try:
            until(listens)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()
            server.wait()
