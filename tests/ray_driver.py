"""Runs a command with small caption batches: FLAG NODE WORDS...

A worker on the Ray node NODE does its first heavy item, makes the file FLAG and never answers.
Other workers wait for FLAG, so that they cannot take all the work.
"""

import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from stepsight import cli
from stepsight.cluster import Workers
from stepsight.corpus import captions


def stalling(flag, node, work, item):
    import ray

    result = work(item)
    doomed = ray.get_runtime_context().get_node_id() == node
    if doomed:
        flag.touch()
    while doomed or not flag.exists():
        time.sleep(0.1)
    return result


if __name__ == "__main__":
    flag, node, *words = sys.argv[1:]
    plain_map = Workers.map

    def stalling_map(workers, job, items, skipped):
        if job.heavy and node:
            job = replace(job, work=partial(stalling, Path(flag), node, job.work))
        return plain_map(workers, job, items, skipped)

    Workers.map = stalling_map
    captions._BATCH = 2
    cli.main(words)
