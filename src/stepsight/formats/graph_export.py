"""A graph as GraphML or Graphviz DOT."""

import json
import re
import textwrap
from pathlib import Path

import networkx

from stepsight.errors import StepsightError
from stepsight.files import replacing, write_text

_SUFFIXES = (".graphml", ".dot", ".gv")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_LABEL_COLUMNS = 30


def require_graph_suffix(path: Path) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        raise StepsightError(f"{path}: a graph is exported as {', '.join(_SUFFIXES)}")


def export_graph(graph: "networkx.DiGraph[int]", path: Path | str) -> None:
    """Write the format that the suffix names. Attributes that are lists become JSON text."""
    require_graph_suffix(path := Path(path))
    flat = networkx.DiGraph()
    for node, attributes in graph.nodes(data=True):
        flat.add_node(node, **{name: _as_text(value) for name, value in attributes.items()})
    flat.add_edges_from(graph.edges(data=True))
    if path.suffix.lower() == ".graphml":
        with replacing(path) as file:
            networkx.write_graphml_xml(flat, file)
    else:
        write_text(path, _dot(flat))


def _as_text(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return _NOT_XML.sub("\ufffd", text)


def _dot(graph: "networkx.DiGraph[int]") -> str:
    lines = ["digraph steps {", "  node [shape=box];"]
    for node, attributes in graph.nodes(data=True):
        # Graphviz reads HTML entities in labels.
        label = textwrap.fill(attributes["label"], _LABEL_COLUMNS).replace("&", "&amp;")
        lines.append(f"  {node} [{_listed(attributes | {'label': label})}];")
    for tail, head, edge in graph.edges(data=True):
        style = "dashed" if edge["source"] == "videos" else "solid"
        # The layout takes `weight` for its own, and only as an integer.
        attributes = {"strength": edge["weight"], "source": edge["source"], "style": style}
        lines.append(f"  {tail} -> {head} [{_listed(attributes)}];")
    return "\n".join([*lines, "}", ""])


def _listed(attributes: dict[str, object]) -> str:
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})
    return ", ".join(
        f'{key}="{str(value).translate(escapes)}"' for key, value in attributes.items()
    )
