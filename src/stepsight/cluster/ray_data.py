"""Jobs on Ray Data. Pickles pass only between a driver and its own workers."""

import logging
import math
import os
import pickle
import socket
import sys
import uuid
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
import ray.data
from ray import cloudpickle
from ray.exceptions import RayError

from stepsight.cluster.workers import Item, Job, Workers, attempt
from stepsight.errors import StepsightError
from stepsight.storage import store_at

log = logging.getLogger(__name__)

_CONNECT_SECONDS = 10
_MOST_CORES = 4  # several small workers get more out of a large machine than one does
_MOST_BLOCKS = 50_000
_LIGHT_BLOCKS_A_WORKER = 32
_TRIES = 4
# The driver's choices that change what a model computes.
_SETTINGS = ("STEPSIGHT_PRECISION", "STEPSIGHT_DEVICE")


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Join a running cluster, or use the connection that the caller has made to it."""
    with redirect_stdout(sys.stderr):
        if ray.is_initialized():
            if address not in ("auto", joined := ray.get_runtime_context().gcs_address):
                raise StepsightError(f"this process has joined the cluster {joined}, not {address}")
            yield
            return
        try:
            if address != "auto":
                _knock(address)
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        except (OSError, ValueError, RuntimeError, RayError) as error:
            raise StepsightError(
                f"cannot join the Ray cluster at {address}: {error}\n"
                "Start one with `ray start --head`, and run this on one of its nodes."
            ) from error
        for name in ("ray.data", "ray.data.exceptions"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        try:
            yield
        finally:
            ray.shutdown()


def _knock(address: str) -> None:
    """Fail at once where Ray itself would keep trying for minutes."""
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or int(port) > 65535:
        raise StepsightError(f"--cluster takes HOST:PORT of a Ray head, or auto, not {address!r}")
    with socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS) as head:
        if os.environ.get("RAY_USE_TLS", "0").lower() not in ("1", "true"):
            # A head speaks gRPC, so it answers HTTP/2's greeting with a frame of settings.
            head.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
            if head.recv(9)[3:4] != b"\x04":
                raise ConnectionError("that port is not a head's, which is usually 6379")


class RayWorkers(Workers):
    """Does each job on a pool of actors, which keep their models between items."""

    def _outcomes(self, job: Job[Item, Any], items: Sequence[Item]) -> Iterator[Any]:
        if not items:
            return
        with _marked(job.corpus) as mark:
            for item, outcome in zip(items, _persist(job, items, mark), strict=True):
                if isinstance(outcome, _Failure):
                    raise StepsightError(f"on the worker at {outcome.host}: {outcome.message}")
                if isinstance(outcome, _Unseen):
                    if outcome.file.exists():
                        raise StepsightError(_not_shared(outcome.host, outcome.file))
                    outcome = attempt(job.work, item)  # it is nowhere: fail as a local run does
                yield outcome


def _persist(job: Job[Item, Any], items: Sequence[Item], mark: str | None) -> Iterator[Any]:
    """After a worker is lost, go on from the first missing result with the nodes that are left.

    Ray's own retry waits until there is room to restart that worker, which on a full cluster is
    at the end of the job, and holds back all later results meanwhile.
    """
    done = failures = 0
    while done < len(items):
        try:
            for outcome in _stream(job, items[done:], mark):
                done, failures = done + 1, 0
                yield outcome
        except RayError as error:
            if (failures := failures + 1) == _TRIES:
                place = next(iter(job.files(items[done])), f"part {done + 1}")
                raise StepsightError(
                    f"workers failed {_TRIES} times at or soon after {place}; repeating the "
                    f"command does what is left. Ray says: {error}"
                ) from error
            log.warning("a worker failed; going on with those that are left")


def _stream(job: Job[Item, Any], items: Sequence[Item], mark: str | None) -> Iterator[Any]:
    count, resources = _pool(job.heavy)
    size = math.ceil(len(items) / (_MOST_BLOCKS if job.heavy else _LIGHT_BLOCKS_A_WORKER * count))
    blocks = [{"items": pickle.dumps(items[at : at + size])} for at in range(0, len(items), size)]
    count = min(count, len(blocks))
    dataset = ray.data.from_items(blocks, override_num_blocks=len(blocks))
    dataset.context.enable_progress_bars = False
    # Results in order make the same commits and the same batches as a local run.
    dataset.context.execution_options.preserve_order = True
    settings = {name: os.environ[name] for name in _SETTINGS if name in os.environ}
    setup = _Setup(cloudpickle.dumps(job), mark, Path.cwd(), settings)
    with warnings.catch_warnings():  # `max_restarts` has no successor yet; see pyproject.toml
        warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
        done = dataset.map_batches(
            _Worker,
            fn_constructor_args=(setup,),
            batch_format="pyarrow",
            compute=ray.data.ActorPoolStrategy(min_size=1, initial_size=count, max_size=count),
            max_restarts=0,
            **resources,
        )
    for batch in done.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
        for outcomes in batch["outcomes"].to_pylist():
            yield from pickle.loads(outcomes)


def _pool(heavy: bool) -> tuple[int, dict[str, Any]]:
    """How many workers the cluster has room for, and what each asks for."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    if not (nodes := [node for node in nodes if node.get("CPU", 0) >= 1]):
        raise StepsightError("the cluster has no node with a processor core to work on")
    with_gpus = [node for node in nodes if node.get("GPU", 0) >= 1]
    if heavy and with_gpus and os.environ.get("STEPSIGHT_DEVICE") != "cpu":
        share = min(node["CPU"] // node["GPU"] for node in with_gpus)
        return sum(int(node["GPU"]) for node in with_gpus), {"num_gpus": 1, "num_cpus": share}
    cores = int(min(_MOST_CORES, *(node["CPU"] for node in nodes))) if heavy else 1
    return sum(int(node["CPU"]) // cores for node in nodes), {"num_cpus": cores}


@contextmanager
def _marked(corpus: str | None) -> Iterator[str | None]:
    """The name of a new file in `corpus`, which a worker finds only if it sees the same one."""
    if corpus is None:
        yield None
        return
    store, name = store_at(corpus), f".run-{uuid.uuid4().hex}"
    with store.putting(name) as file:
        file.write_text("A run on a cluster is in progress, or was killed.\n")
    try:
        yield name
    finally:
        store.delete(name)


def _not_shared(host: str, what: object) -> str:
    return (
        f"the worker at {host} cannot see {what}; every node needs the corpus and the videos "
        "at the same path or address as this machine"
    )


@dataclass(frozen=True)
class _Setup:
    """`job` stays pickled until Ray has set the worker's thread count, as it may import torch."""

    job: bytes
    mark: str | None
    directory: Path
    settings: dict[str, str]


@dataclass(frozen=True)
class _Failure:
    host: str
    message: str


@dataclass(frozen=True)
class _Unseen:
    host: str
    file: Path


class _Worker:
    """Sends a user's mistakes back as values; raised, they would arrive inside a traceback."""

    def __init__(self, setup: _Setup) -> None:
        os.environ.update(setup.settings)
        with suppress(OSError):  # it matters only to relative paths, which are checked
            os.chdir(setup.directory)
        self.setup, self.host = setup, socket.gethostname()
        self.job: Job[Any, Any] = pickle.loads(setup.job)
        self.sees_corpus = False

    def __call__(self, block: Any) -> dict[str, list[bytes]]:
        parts = map(pickle.loads, block["items"].to_pylist())
        return {"outcomes": [pickle.dumps(list(map(self._outcome, part))) for part in parts]}

    def _outcome(self, item: object) -> object:
        try:
            self._require_corpus()
            for file in self.job.files(item):
                if not file.exists():
                    return _Unseen(self.host, file)
            return attempt(self.job.work, item)
        except (StepsightError, OSError) as error:
            return _Failure(self.host, str(error))

    def _require_corpus(self) -> None:
        if self.job.corpus and self.setup.mark and not self.sees_corpus:
            with store_at(self.job.corpus).borrowing(self.setup.mark) as file:
                self.sees_corpus = file.exists()
            if not self.sees_corpus:
                raise StepsightError(_not_shared(self.host, f"the corpus {self.job.corpus}"))
