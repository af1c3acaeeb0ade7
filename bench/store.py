"""A MinIO server on loopback, for the cases that write to object storage."""

import os
import secrets
import socket
import subprocess
import time
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from measure import in_child

CHECKOUT = Path(__file__).parent.parent
LAKE = "s3://lake"


def tool(name: str) -> Path:
    return Path(subprocess.check_output([CHECKOUT / ".ci/install", name], text=True).strip())


def forget_aws_settings() -> None:
    """Keeps every contender away from the user's own account."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "MINIO_"))]:
        del os.environ[name]
    os.environ.update(
        AWS_EC2_METADATA_DISABLED="true", AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull
    )


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


@contextmanager
def endpoint(command: Sequence[str | Path], address: str) -> Iterator[None]:
    """Runs MinIO, or a proxy for it, and points the processes started meanwhile at it."""
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    previous = os.environ.get("AWS_ENDPOINT_URL", "")
    try:
        os.environ["AWS_ENDPOINT_URL"] = f"http://{address}"
        for _ in range(600):
            try:
                urllib.request.urlopen(f"http://{address}/minio/health/cluster").close()
                break
            except OSError:
                time.sleep(0.1)
        else:
            raise RuntimeError(f"{command} did not start")
        yield
    finally:
        os.environ["AWS_ENDPOINT_URL"] = previous
        process.kill()
        process.wait()


@contextmanager
def minio(folder: Path) -> Iterator[None]:
    """Runs a server with one empty bucket, LAKE."""
    user, password, address = "bench", secrets.token_hex(16), free_address()
    os.environ.update(MINIO_ROOT_USER=user, MINIO_ROOT_PASSWORD=password, MINIO_UPDATE="off", MINIO_BROWSER="off")
    os.environ.update(
        AWS_ACCESS_KEY_ID=user, AWS_SECRET_ACCESS_KEY=password, AWS_REGION="us-east-1", AWS_ALLOW_HTTP="true"
    )
    options = ["--quiet", "--address", address, "--certs-dir", str(folder / "certs")]
    with endpoint([tool("minio") / "bin/minio", "server", str(folder / "data"), *options], address):
        in_child(create_bucket)
        yield


def create_bucket() -> None:
    fs, bucket = filesystem(LAKE)
    fs.create_dir(bucket)


def filesystem(location: str) -> tuple[Any, str]:
    """Returns pyarrow's file system for a location, and the path in it."""
    from pyarrow.fs import LocalFileSystem, S3FileSystem

    if not location.startswith("s3://"):
        return LocalFileSystem(), location
    s3 = S3FileSystem(
        endpoint_override=os.environ["AWS_ENDPOINT_URL"], region=os.environ["AWS_REGION"], allow_bucket_creation=True
    )
    return s3, location.removeprefix("s3://")
