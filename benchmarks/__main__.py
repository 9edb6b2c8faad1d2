"""Run the named benchmarks, or all of them: `python -m benchmarks [NAME...]`."""

import sys
import tempfile
from pathlib import Path

from benchmarks import paprika, planning, scale, understanding, web

BENCHMARKS = {
    "cook-planning": planning.cook_planning,
    "cook-diffusion": planning.cook_diffusion,
    "cook-cross-validation": planning.cook_cross_validation,
    "unet": planning.unet,
    "coin-planning": planning.coin_planning,
    "cook-understanding": understanding.cook_understanding,
    "few-labels": understanding.few_labels,
    "reading-speed": understanding.reading_speed,
    "large-inputs": scale.large_inputs,
    "graph-scale": paprika.graph_scale,
    "pretraining-speed": paprika.pretraining_speed,
    "wikihow-clustering": paprika.wikihow_clustering,
    "cook-paprika": paprika.cook_paprika,
    "cook-diagnosis": paprika.cook_diagnosis,
    "web": web.web,
}

if unknown := set(sys.argv[1:]) - BENCHMARKS.keys():
    sys.exit(f"No benchmark is named {unknown.pop()}; choose from {', '.join(BENCHMARKS)}.")
for name in sys.argv[1:] or BENCHMARKS:
    print(f"\n# {name}")
    with tempfile.TemporaryDirectory() as scratch:
        BENCHMARKS[name](Path(scratch))
