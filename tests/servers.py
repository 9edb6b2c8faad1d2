"""A real S3 server for the tests, on loopback: SeaweedFS."""

import json
import os
import shutil
import socket
import subprocess
import time
import uuid
from contextlib import ExitStack, suppress

import pytest

KEY, SECRET, BUCKET = "stepsight", "only-for-tests", "corpora"
PATIENCE = 600


def wait_until(condition, process):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert process.poll() is None, f"{process.args} has ended"
        assert time.monotonic() < deadline
        time.sleep(0.1)


def free_ports(count):
    with ExitStack() as held:
        servers = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def aws_variables(port):
    """With these, and no other AWS variables, a client asks nobody but that port."""
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }


def use_aws(patch, port):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        patch.delenv(name)
    for name, value in aws_variables(port).items():
        patch.setenv(name, value)


def s3_client():
    import boto3

    assert os.environ["AWS_ENDPOINT_URL"].startswith("http://127.0.0.1:")
    return boto3.Session().client("s3")


@pytest.fixture(scope="session")
def s3_port(tmp_path_factory):
    """None where the server is not installed."""
    if not shutil.which("weed"):
        yield None
        return
    from botocore.exceptions import BotoCoreError, ClientError

    folder = tmp_path_factory.mktemp("s3")
    user = {"name": KEY, "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
    (folder / "users.json").write_text(json.dumps({"identities": [user | {"actions": ["Admin"]}]}))
    parts = ("master", "volume", "filer", "s3")
    names = [f"{part}.{kind}" for part in parts for kind in ("port", "port.grpc")]
    ports = dict(zip(names, free_ports(len(names))))
    command = [
        *("weed", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
        *("-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-master.raftHashicorp"),
        *("-volume.max=100", "-volume.minFreeSpace=0", "-filer.localSocket=filer.sock"),
        *("-s3", "-s3.config=users.json", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]

    def takes_a_file():
        with suppress(BotoCoreError, ClientError):
            with suppress(ClientError):  # an earlier try has made it
                client.create_bucket(Bucket=BUCKET)
            return client.put_object(Bucket=BUCKET, Key="ready", Body=b"yes")

    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server,
    ):
        try:
            with pytest.MonkeyPatch.context() as patch:
                use_aws(patch, ports["s3.port"])
                patch.setenv("AWS_MAX_ATTEMPTS", "1")
                client = s3_client()
            wait_until(takes_a_file, server)
            yield ports["s3.port"]
        finally:
            server.kill()


@pytest.fixture
def url(s3_port, tmp_path, monkeypatch):
    """The address for a new corpus in a bucket, with an empty mirror and working folder."""
    if not s3_port:
        pytest.skip("the S3 server `weed` (SeaweedFS) is not on the path")
    use_aws(monkeypatch, s3_port)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return f"s3://{BUCKET}/{uuid.uuid4().hex}/my corpus"


def prefix_of(url):
    return url.removeprefix(f"s3://{BUCKET}/") + "/"


def download(url, folder):
    """Copy every object under `url`, as any S3 tool would."""
    client = s3_client()
    for found in client.list_objects_v2(Bucket=BUCKET, Prefix=prefix_of(url))["Contents"]:
        file = folder / found["Key"].removeprefix(prefix_of(url))
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(client.get_object(Bucket=BUCKET, Key=found["Key"])["Body"].read())
    return folder


def upload(folder, url):
    client = s3_client()
    for file in filter(os.path.isfile, folder.rglob("*")):
        key = prefix_of(url) + file.relative_to(folder).as_posix()
        client.put_object(Bucket=BUCKET, Key=key, Body=file.read_bytes())
    return url
