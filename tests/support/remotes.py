"""An S3, a GCS and an FTP server on loopback. None of them is ours."""

import io
import logging
import secrets
import threading
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from ports import free_port

FTP_PASSWORD = "s3cret/word"


def isolate(monkeypatch):
    """Keep the clients from this machine's credentials, and from any metadata service."""
    for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN", "GOOGLE_APPLICATION_CREDENTIALS"):
        monkeypatch.delenv(name, raising=False)
    values = {
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_CONFIG_FILE": "/dev/null",
        "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_GCE_CHECK": "true",
    }
    for name, value in values.items():
        monkeypatch.setenv(name, value)


class Remote:
    """An empty folder or bucket. ``url`` names a file in it."""

    def local_copy(self, name):
        Path("downloads").mkdir(exist_ok=True)
        path = Path("downloads", name)
        path.write_bytes(self.read(name))
        return path

    def contents(self):
        return {name: self.read(name) for name in self.names()}


@contextmanager
def s3_server():
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    port = free_port()
    server = ThreadedMotoServer("127.0.0.1", port, verbose=False)
    server.start()
    try:
        yield f"http://127.0.0.1:{port}"
    finally:
        server.stop()


class S3(Remote):
    def __init__(self, endpoint, monkeypatch):
        import boto3

        isolate(monkeypatch)
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        self.endpoint = endpoint
        self.client = boto3.Session().client("s3", endpoint_url=endpoint)
        self.bucket = f"b{secrets.token_hex(4)}"
        self.client.create_bucket(Bucket=self.bucket)

    def url(self, name):
        return f"s3://{self.bucket}/data/{name}"

    def names(self):
        objects = self.client.list_objects_v2(Bucket=self.bucket).get("Contents", [])
        return sorted(entry["Key"].removeprefix("data/") for entry in objects)

    def read(self, name):
        return self.client.get_object(Bucket=self.bucket, Key=f"data/{name}")["Body"].read()

    def write(self, name, data):
        self.client.put_object(Bucket=self.bucket, Key=f"data/{name}", Body=data)


@contextmanager
def gcs_server():
    from gcp_storage_emulator.server import create_server

    port = free_port()
    with create_server("127.0.0.1", port, in_memory=True):
        yield f"http://127.0.0.1:{port}"


class Gcs(Remote):
    def __init__(self, endpoint, monkeypatch):
        isolate(monkeypatch)
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", endpoint)
        monkeypatch.setenv("DISABLE_GCS_PYTHON_CLIENT_OTEL_BUCKET_METADATA", "true")
        from google.cloud.storage import Client

        self.bucket = Client(project="testing").create_bucket(f"b{secrets.token_hex(4)}")

    def url(self, name):
        return f"gs://{self.bucket.name}/data/{name}"

    def names(self):
        return sorted(blob.name.removeprefix("data/") for blob in self.bucket.list_blobs())

    def read(self, name):
        return self.bucket.blob(f"data/{name}").download_as_bytes()

    def write(self, name, data):
        self.bucket.blob(f"data/{name}").upload_from_file(io.BytesIO(data), size=len(data))


class Ftp(Remote):
    """A test may change ``handler``, the class of the server's side of a connection."""

    def __init__(self, root, certificate=None):
        from pyftpdlib.authorizers import DummyAuthorizer
        from pyftpdlib.handlers import FTPHandler, TLS_FTPHandler
        from pyftpdlib.ioloop import IOLoop
        from pyftpdlib.servers import FTPServer

        logging.getLogger("pyftpdlib").addHandler(logging.NullHandler())
        logging.getLogger("pyftpdlib").propagate = False
        self.folder = Path(root, "data").absolute()
        self.folder.mkdir(parents=True)
        self.handler = type("Handler", (FTPHandler,), {"auth_failed_timeout": 0})
        self._scheme = "ftps" if certificate else "ftp"
        if certificate:
            tls = {"certfile": certificate, "tls_control_required": True, "tls_data_required": True}
            self.handler = type("Handler", (TLS_FTPHandler,), tls)
        self.handler.authorizer = DummyAuthorizer()
        self.handler.abstracted_fs = _file_system()
        self.add_user("me", "elradfmw")
        self._server = FTPServer(("127.0.0.1", 0), self.handler, ioloop=IOLoop())
        self._is_stopped = threading.Event()
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    def _serve(self):
        while not self._is_stopped.is_set():
            self._server.ioloop.loop(0.01, blocking=False)
        self._server.close_all()

    def stop(self):
        self._is_stopped.set()
        self._thread.join()

    def add_user(self, name, rights):
        self.handler.authorizer.add_user(name, FTP_PASSWORD, str(self.folder.parent), rights)

    def url(self, name, user="me"):
        password = quote(FTP_PASSWORD, safe="")
        return f"{self._scheme}://{user}:{password}@127.0.0.1:{self._server.address[1]}/data/{name}"

    def names(self):
        return sorted(path.name for path in self.folder.iterdir())

    def read(self, name):
        return (self.folder / name).read_bytes()

    def write(self, name, data):
        (self.folder / name).write_bytes(data)


def _file_system():
    from pyftpdlib.filesystems import AbstractedFS

    class FileSystem(AbstractedFS):
        def chdir(self, path):
            """pyftpdlib's own changes the folder of the whole process for a moment."""
            if not Path(path).is_dir():
                raise FileNotFoundError(2, "No such directory")
            self.cwd = self.fs2ftp(path)

    return FileSystem
