"""ELAN's annotation format, EAF, in and out."""

import mimetypes
from collections import defaultdict
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from stepsight.formats.annotations.common import LabelOptions, Span, chosen_layer, table_of
from stepsight.formats.step_table import StepTable, video_name
from stepsight.formats.tables import tidy
from stepsight.types import Timeline


def read_elan(path: Path, options: LabelOptions) -> StepTable:
    """One tier of a document, for its first video. TIME_ORIGIN is that video's time at zero."""
    document = ElementTree.parse(path).getroot()
    media = sorted(
        document.iter("MEDIA_DESCRIPTOR"),
        key=lambda one: not one.get("MIME_TYPE", "").startswith("video"),
    )
    video = video_name(unquote(media[0].attrib["MEDIA_URL"])) if media else path.stem
    origin = int(media[0].get("TIME_ORIGIN", 0)) if media else 0
    tiers = {tier.attrib["TIER_ID"]: own for tier in document.iter("TIER") if (own := _texts(tier))}
    times, spans = _milliseconds(document), []
    for one in tiers[chosen_layer(path, tiers, options.tier, "tier")]:
        name = one.attrib["ANNOTATION_ID"]
        start, end = ((time + origin) / 1000 for time in times[name])
        spans.append(
            Span(video, one.findtext("ANNOTATION_VALUE", ""), start, end, f"annotation {name}")
        )
    return table_of(path, spans, {video: document.findtext("HEADER/PROPERTY[@NAME='task']", "")})


def _texts(tier: Element) -> list[Element]:
    """A tier's annotations that are not blank."""
    annotations = tier.findall("ANNOTATION/*")
    return [one for one in annotations if tidy(one.findtext("ANNOTATION_VALUE", ""))]


def _milliseconds(document: Element) -> dict[str, tuple[float, float]]:
    """Each annotation's span. Several that refer to one parent, in one tier, share it equally."""
    slots = list(document.iter("TIME_SLOT"))
    aligned = [
        (at, int(slot.attrib["TIME_VALUE"]))
        for at, slot in enumerate(slots)
        if "TIME_VALUE" in slot.attrib
    ]
    # Slots are listed in order, and one with no time lies between its neighbours.
    places, values = np.array(aligned).T
    filled = np.interp(range(len(slots)), places, values).tolist()
    times = {slot.attrib["TIME_SLOT_ID"]: time for slot, time in zip(slots, filled)}
    spans = {
        one.attrib["ANNOTATION_ID"]: (
            times[one.attrib["TIME_SLOT_REF1"]],
            times[one.attrib["TIME_SLOT_REF2"]],
        )
        for one in document.iter("ALIGNABLE_ANNOTATION")
    }
    families: dict[str, dict[Element, dict[str | None, str]]] = defaultdict(
        lambda: defaultdict(dict)
    )
    for tier in document.iter("TIER"):
        for one in tier.iter("REF_ANNOTATION"):
            siblings = families[one.attrib["ANNOTATION_REF"]][tier]
            siblings[one.get("PREVIOUS_ANNOTATION")] = one.attrib["ANNOTATION_ID"]
    parents = list(spans)
    for parent in parents:  # it grows as children get their spans
        start, end = spans[parent]
        for following in families.pop(parent, {}).values():
            child, length = None, (end - start) / len(following)
            for at in range(len(following)):
                child = following[child]
                spans[child] = (start + at * length, start + (at + 1) * length)
                parents.append(child)
    return spans


def write_elan(video: Path, timeline: Timeline) -> str:
    """An EAF 3.0 document with the tier "steps", linked to the video."""
    schema = "{http://www.w3.org/2001/XMLSchema-instance}noNamespaceSchemaLocation"
    about = {"AUTHOR": "", "DATE": "2000-01-01T00:00:00Z", "FORMAT": "3.0", "VERSION": "3.0"}
    document = Element(
        "ANNOTATION_DOCUMENT", about | {schema: "http://www.mpi.nl/tools/elan/EAFv3.0.xsd"}
    )
    header = SubElement(document, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    kind = mimetypes.guess_type(video)[0] or "video/*"
    SubElement(header, "MEDIA_DESCRIPTOR", MEDIA_URL=video.resolve().as_uri(), MIME_TYPE=kind)
    SubElement(header, "PROPERTY", NAME="task").text = tidy(timeline.task or "")
    order = SubElement(document, "TIME_ORDER")
    tier = SubElement(document, "TIER", TIER_ID="steps", LINGUISTIC_TYPE_REF="default-lt")
    for at, segment in enumerate(timeline.segments, 1):
        slots = {"TIME_SLOT_REF1": f"ts{2 * at - 1}", "TIME_SLOT_REF2": f"ts{2 * at}"}
        for slot, seconds in zip(slots.values(), (segment.start, segment.end)):
            SubElement(order, "TIME_SLOT", TIME_SLOT_ID=slot, TIME_VALUE=str(round(1000 * seconds)))
        annotation = SubElement(
            SubElement(tier, "ANNOTATION"), "ALIGNABLE_ANNOTATION", slots, ANNOTATION_ID=f"a{at}"
        )
        SubElement(annotation, "ANNOTATION_VALUE").text = tidy(segment.step)
    SubElement(document, "LINGUISTIC_TYPE", LINGUISTIC_TYPE_ID="default-lt", TIME_ALIGNABLE="true")
    ElementTree.indent(document)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + ElementTree.tostring(document, "unicode")
