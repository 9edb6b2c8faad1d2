"""Runs commands in forked children, so that hundreds can be disturbed without importing anew.

Reads a JSON request a line, {"words", "signal", "after", "file_limit"}, and answers each with
the child's exit status, seconds and messages.
"""

import json
import os
import resource
import signal
import sys
import tempfile
import time
import traceback
import zlib

import numpy as np
import torch
from transformers import AutoImageProcessor, AutoModel, SiglipModel  # noqa: F401

import stepsight
from stepsight import cli
from stepsight.corpus import captions
from stepsight.training.journal import Journal


def quicken():
    """Checkpoint often, and put plain arithmetic in the place of the two captioning models."""
    Journal.__init__.__defaults__ = (*Journal.__init__.__defaults__[:-1], 0.05)
    captions._BATCH = 2
    captions.TextSource.describe = lambda _, pictures: [
        f"showing {zlib.crc32(one.tobytes())}" for one in pictures
    ]
    captions.TextSource.embed = lambda _, phrases: np.array(
        [[len(one), 1] for one in phrases], np.float16
    )


def child(request, messages):
    os.dup2(messages.fileno(), 1)
    os.dup2(messages.fileno(), 2)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if limit := request.get("file_limit"):  # writes past it fail, as on a full disk
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    status = 0
    try:
        cli.main(request["words"])
    except SystemExit as stopped:
        status = stopped.code
    except KeyboardInterrupt:
        status = 130
    except BaseException:
        traceback.print_exc()
        status = 70
    sys.stderr.flush()
    os._exit(status)


def serve():
    for line in sys.stdin:
        request, began = json.loads(line), time.perf_counter()
        with tempfile.TemporaryFile() as messages:
            if not (pid := os.fork()):
                child(request, messages)
            if "signal" in request:
                time.sleep(request["after"])
                os.kill(pid, request["signal"])
            status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            messages.seek(0)
            answer = [status, time.perf_counter() - began, messages.read().decode(errors="replace")]
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    torch.set_num_threads(1)  # a thread pool would not survive a fork
    torch.optim.AdamW([torch.zeros(1)])  # its first use imports much
    for name in stepsight.__all__:
        getattr(stepsight, name)
    quicken()
    serve()
