"""PgBouncer from Debian's package, in transaction mode, on loopback."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from ports import free_port
from postgres import PASSWORD
from running import until


@contextmanager
def pgbouncer(url):
    """Gives the URL of the same database. Every client shares one connection to it."""
    import psycopg

    port, server_port = free_port(), urlsplit(url).port
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "users").write_text(f'"ladon" "{PASSWORD}"\n')
        Path(folder, "pgbouncer.ini").write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={server_port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = scram-sha-256\nauth_file = {folder}/users\n"
            "pool_mode = transaction\ndefault_pool_size = 1\n"
        )
        user = {"user": "nobody"} if os.geteuid() == 0 else {}  # it refuses root
        if user:
            shutil.chown(folder, "nobody")
        program = shutil.which("pgbouncer") or "/usr/sbin/pgbouncer"
        server = subprocess.Popen([program, "-q", "pgbouncer.ini"], cwd=folder, **user)
        pooled = url.replace(f":{server_port}/", f":{port}/")

        def answers():
            assert server.poll() is None, "PgBouncer has ended"
            try:
                psycopg.connect(pooled).close()
            except psycopg.OperationalError:
                return False
            return True

        try:
            until(answers)
            yield pooled
        finally:
            server.kill()
            server.wait()
