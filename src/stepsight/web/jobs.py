"""Long work, one job at a time, each in a process of its own so that pages stay responsive."""

import json
import re
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from stepsight.errors import StepsightError

JobKind = Literal["add", "train"]

_BAR = re.compile(r"(.+?): +(?:(\d+)%\||\d+\w+ \[)")
_KEPT_JOBS = 200


class Job(BaseModel):
    """`stage` names the work in hand, of which `share` is done, or the cause of a failure."""

    id: int
    kind: JobKind
    subject: str
    state: Literal["waiting", "running", "done", "failed", "cancelled"] = "waiting"
    stage: str = "waiting for its turn"
    share: float | None = None
    started: float | None = None

    @property
    def active(self) -> bool:
        return self.state in ("waiting", "running")


class Jobs:
    def __init__(self) -> None:
        self._jobs: list[Job] = []
        self._processes: dict[int, subprocess.Popen[str]] = {}
        self._cancelled: set[int] = set()
        self._queue = ThreadPoolExecutor(1)
        self._lock = threading.Lock()

    def recent(self) -> list[Job]:
        return self._jobs[-_KEPT_JOBS:]

    def start(
        self,
        kind: JobKind,
        subject: str,
        paths: Mapping[str, Path | None],
        after: Callable[[bool], None],
    ) -> Job:
        """Queue a function of `worker`. `after` is the first to learn whether it succeeded."""
        arguments = json.dumps({name: str(path) for name, path in paths.items() if path})
        with self._lock:
            job = Job(id=len(self._jobs), kind=kind, subject=subject)
            self._jobs.append(job)
        self._queue.submit(self._run, job, arguments, after)
        return job

    def cancel(self, job: Job) -> None:
        """Corpora and models are written whole or not at all, so this is safe at any moment."""
        with self._lock:
            self._cancelled.add(job.id)
            if process := self._processes.get(job.id):
                process.terminate()

    def close(self) -> None:
        for job in self._jobs:
            self.cancel(job)
        self._queue.shutdown()

    def _run(self, job: Job, arguments: str, after: Callable[[bool], None]) -> None:
        try:
            cause = self._follow(job, arguments)
            after(cause is None)
        except (OSError, StepsightError) as error:
            cause = str(error)
        job.stage, job.share = cause or "", None
        stopped = job.id in self._cancelled
        job.state = "done" if cause is None else "cancelled" if stopped else "failed"

    def _follow(self, job: Job, arguments: str) -> str | None:
        """Run the job, copying its progress bars into it. Returns the cause of a failure."""
        with self._lock:
            if job.id in self._cancelled:
                return ""
            process = self._processes[job.id] = subprocess.Popen(
                [sys.executable, "-P", "-m", "stepsight.web.worker", job.kind, arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                encoding="utf-8",
                errors="replace",
            )
        job.state, job.stage, job.started = "running", "starting", time.time()
        said = ""
        with process:
            for line in process.stderr or ():
                line = line.replace("\x1b[A", "").strip()
                if bar := _BAR.match(line):
                    job.stage, job.share = bar[1], int(bar[2]) / 100 if bar[2] else None
                elif line:
                    job.stage, job.share = (said := line), None
        del self._processes[job.id]
        if process.returncode < 0:
            return f"the process was stopped by signal {-process.returncode}"
        return said if process.returncode else None
