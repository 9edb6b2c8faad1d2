"""Time every feature through Python, the command line and the web API, at two sizes."""

import inspect
import json
import resource
import shlex
import sys
import time
from functools import partial

from benchmarks.feature_inputs import USUAL, Inputs
from benchmarks.feature_table import FEATURES
from benchmarks.measuring import Cost, Served, gigabytes, measured

SCALES = (1, 10)
_WORST = 10
_KEY = """\
Python and the web API are timed after one call to warm up, with the model loaded, and the web API
reads stored features. A command is timed whole. Texts have been embedded before. In brackets are
processor seconds. Memory is the peak of a process that did nothing else."""
_COLUMNS = ("Feature", "Through", "Usual size", "Ten times", "10x / 1x", "10x / Python's")


def features(scratch, *only):
    chosen = [name for name in FEATURES if name.startswith(only or "")]
    if not chosen:
        sys.exit(f"No feature's name begins so; choose from {', '.join(FEATURES)}.")
    sizes = [Inputs(scratch, scale) for scale in SCALES]
    baseline = min(measured("-c", "import torch")[1] for _ in range(2))
    print(f"\n{USUAL}\n{_KEY}\n\nBaseline, starting Python with torch: {_cell(baseline)}\n")
    _print_row(_COLUMNS)
    _print_row(["---"] * len(_COLUMNS))
    results = {}
    for name in chosen:
        results[name] = costs = _costs(name, scratch, sizes)
        for way, (usual, large) in costs.items():
            ratios = (large.seconds / other.seconds for other in (usual, costs["Python"][1]))
            _print_row([name, way, _cell(usual), _cell(large), *(f"{r:,.1f}" for r in ratios)])

    print("\nThe worst gaps, by the seconds that they cost:\n")
    for rank, (lost, cause) in enumerate(sorted(gaps(results, baseline), reverse=True)[:_WORST], 1):
        print(f"{rank}. {lost:.1f} s: {cause}")
    print("\nThe longest waits in Python, at ten times the size:\n")
    waits = sorted(((costs["Python"][1], name) for name, costs in results.items()), reverse=True)
    for rank, (cost, name) in enumerate(waits[:_WORST], 1):
        print(f"{rank}. {cost.seconds:.1f} s: {name}")


def gaps(results, baseline):
    """Seconds that neither the size nor the same work in Python explains, with their causes."""
    for name, costs in results.items():
        usual, large = costs["Python"]
        growth = large.seconds - SCALES[1] * usual.seconds
        found = {"grows faster than its input": growth}
        if "command" in costs:
            lost = costs["command"][0].seconds - usual.seconds - baseline.seconds
            found["the command, beyond Python's call and the baseline"] = lost
        if "web" in costs:
            lost = max(web.seconds - own.seconds for web, own in zip(costs["web"], (usual, large)))
            found["the web API, beyond Python's call"] = lost
        yield from ((lost, f"{name}: {cause}") for cause, lost in found.items() if lost > 0)


def _costs(name, scratch, sizes):
    """By interface, the cost at each size."""
    feature = FEATURES[name]
    for inputs in sizes:  # made here, so that making them is in no measured process
        _bound(feature.python, inputs)
    output, _ = measured("-m", __name__, name, scratch)
    costs = {"Python": [Cost(*cost) for cost in json.loads(output)]}
    if feature.command:
        commands = (_words(feature.command, inputs) for inputs in sizes)
        costs["command"] = [measured("-m", "stepsight", *words)[1] for words in commands]
    if feature.web:
        costs["web"] = [_web_cost(feature.web, inputs) for inputs in sizes]
    return costs


def _python_costs(name, scratch):
    """For a process of its own. The larger size comes last, since a peak never falls."""
    for scale in (SCALES[0], *SCALES):
        call = _bound(FEATURES[name].python, Inputs(scratch, scale))
        began, processor = time.perf_counter(), time.process_time()
        call()
        peak = gigabytes(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
        yield Cost(time.perf_counter() - began, peak, time.process_time() - processor)


def _web_cost(web, inputs):
    with (server := Served(*_words(web.serve, inputs))) as client:
        client.get("/corpus").raise_for_status()
        if not web.job:
            _bound(web.request, inputs, client=client, name="video_0")()
        request = _bound(web.request, inputs, client=client, name="take")
        began = time.perf_counter()
        request()
        took = time.perf_counter() - began
    return Cost(took, server.gigabytes)


def _bound(function, inputs, **given):
    names = inspect.signature(function).parameters
    return partial(function, *(given[name] if name in given else inputs[name] for name in names))


def _words(template, inputs):
    return [word.format_map(inputs) for word in shlex.split(template)]


def _cell(cost):
    processor = f" ({cost.processor_seconds:.2f})" if cost.processor_seconds else ""
    return f"{cost.seconds:.3f} s{processor}, {cost.gigabytes:.2f} GB"


def _print_row(cells):
    print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    _warming_up, *timed = _python_costs(*sys.argv[1:])
    print(json.dumps(timed))
