import ast
import subprocess
import sys
from pathlib import Path

import stepsight

LAYERS = [
    "errors types",
    "bundle calibration device extras files limits progress settings training whitening",
    "storage",
    "cluster",
    "media",
    "encoders",
    "formats",
    "corpus",
    "protocols metrics",
    "graph",
    "pretraining",
    "order appearance",
    "moments recordings",
    "understanding planning",
    "exporting fitting guide manifest model recipes searching trainer",
    "evaluation",
    "cli web demo __main__ __init__",
]
LAYER = {name: at for at, names in enumerate(LAYERS) for name in names.split()}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("stepsight"):
            names = (f"{node.module}.{alias.name}".split(".")[1] for alias in node.names)
            yield from (name if name in LAYER else "__init__" for name in names)


def test_packages_import_only_from_layers_above_them():
    root = Path(stepsight.__file__).parent
    upward = [
        (str(path.relative_to(root)), part)
        for path in root.rglob("*.py")
        for part in imported_parts(path)
        if LAYER[part] > LAYER[Path(path.relative_to(root).parts[0]).stem]
    ]
    assert upward == []


def test_info_does_not_wait_for_torch(corpus, model):
    script = "import sys, stepsight.cli as cli\n"
    script += "for folder in sys.argv[1:]: cli.app(['info', folder], standalone_mode=False)\n"
    script += "sys.exit('torch' in sys.modules)"
    assert (
        subprocess.run(
            [sys.executable, "-c", script, corpus, model], capture_output=True
        ).returncode
        == 0
    )
