"""A PostgreSQL server from Debian's package, on loopback. benchmarks/databases.py uses it too."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from ports import free_port
from running import until

PASSWORD = "s3cret/#@word"


@contextmanager
def postgres():
    """Gives the URL of an empty database, whose user must give a password."""
    import psycopg

    programs = max(Path("/usr/lib/postgresql").glob("*/bin/initdb")).parent
    with tempfile.TemporaryDirectory() as folder:
        user = {"user": "nobody", "cwd": folder} if os.geteuid() == 0 else {}  # it refuses root
        if user:
            shutil.chown(folder, "nobody")
        Path(folder, "password").write_text(PASSWORD)
        data, login = f"--pgdata={folder}/data", ["--username=ladon", f"--pwfile={folder}/password"]
        subprocess.run(
            [programs / "initdb", data, *login, "--auth=scram-sha-256", "--no-sync", "-EUTF8"],
            check=True,
            capture_output=True,
            **user,
        )
        port = free_port()
        url = f"postgresql://ladon:{quote(PASSWORD, safe='')}@127.0.0.1:{port}/postgres"
        words = ["-D", f"{folder}/data", "-h", "127.0.0.1", "-p", str(port), "-k", folder]
        server = subprocess.Popen(
            [programs / "postgres", *words], stderr=subprocess.DEVNULL, **user
        )

        def answers():
            assert server.poll() is None, "the server has ended"
            try:
                psycopg.connect(url).close()
            except psycopg.OperationalError:
                return False
            return True

        try:
            until(answers)
            yield url
        finally:
            server.send_signal(signal.SIGQUIT)
            server.wait()
