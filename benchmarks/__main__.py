"""Run the named benchmarks, or all of them: `python -m benchmarks [NAME...]`."""

import argparse
import pkgutil
import tempfile
from pathlib import Path

BENCHMARKS = {
    "features": "features:features",
    "embedding": "encoders:embedding",
    "decoding": "encoders:decoding",
    "captioning": "encoders:captioning",
    "encoder-accuracy": "precision:accuracy",
    "start-up": "encoders:start_up",
    "cook-planning": "planning:cook_planning",
    "cook-diffusion": "planning:cook_diffusion",
    "cook-cross-validation": "planning:cook_cross_validation",
    "unet": "planning:unet",
    "coin-planning": "planning:coin_planning",
    "cook-understanding": "understanding:cook_understanding",
    "few-labels": "understanding:few_labels",
    "reading-speed": "understanding:reading_speed",
    "large-inputs": "scale:large_inputs",
    "graph-scale": "paprika:graph_scale",
    "pretraining-speed": "paprika:pretraining_speed",
    "wikihow-clustering": "paprika:wikihow_clustering",
    "cook-paprika": "paprika:cook_paprika",
    "cook-diagnosis": "paprika:cook_diagnosis",
    "web": "web:web",
}


def argument_parser():
    def known(name):
        if name not in BENCHMARKS:
            raise argparse.ArgumentTypeError(f"{name} is not one of {', '.join(BENCHMARKS)}")
        return name

    parser = argparse.ArgumentParser("python -m benchmarks")
    parser.add_argument("names", nargs="*", type=known, metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument(
        "--only",
        nargs="+",
        default=(),
        metavar="FEATURE",
        help="for `features`: those whose names begin so",
    )
    return parser


if __name__ == "__main__":
    asked = argument_parser().parse_args()
    for name in asked.names or BENCHMARKS:
        print(f"\n# {name}")
        benchmark = pkgutil.resolve_name(f"benchmarks.{BENCHMARKS[name]}")
        with tempfile.TemporaryDirectory() as scratch:
            benchmark(Path(scratch), *asked.only if name == "features" else ())
