"""The same two steps of the video "take 1", as each annotation tool exports them."""

import json

from stepsight.types import Segment

STEPS = (Segment("pour", 2, 4), Segment("stir", 4, 6))

ELAN = """<?xml version="1.0" encoding="UTF-8"?>
<ANNOTATION_DOCUMENT AUTHOR="" FORMAT="3.0" VERSION="3.0">
<HEADER MEDIA_FILE="" TIME_UNITS="milliseconds">
  <MEDIA_DESCRIPTOR MEDIA_URL="file:///C:/lab/sound.wav" MIME_TYPE="audio/x-wav"/>
  <MEDIA_DESCRIPTOR MEDIA_URL="file:///C:/lab/take%201.mp4" MIME_TYPE="video/mp4"
    TIME_ORIGIN="1500"/>
</HEADER>
<TIME_ORDER>
  <TIME_SLOT TIME_SLOT_ID="ts1" TIME_VALUE="500"/><TIME_SLOT TIME_SLOT_ID="ts2" TIME_VALUE="4500"/>
</TIME_ORDER>
<TIER TIER_ID="Steps" PARENT_REF="parts">
  <ANNOTATION><REF_ANNOTATION ANNOTATION_ID="a5" ANNOTATION_REF="a3">
    <ANNOTATION_VALUE>stir</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION>
  <ANNOTATION><REF_ANNOTATION ANNOTATION_ID="a4" ANNOTATION_REF="a2">
    <ANNOTATION_VALUE>pour</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION>
</TIER>
<TIER TIER_ID="parts" PARENT_REF="scene">
  <ANNOTATION><REF_ANNOTATION ANNOTATION_ID="a3" ANNOTATION_REF="a1" PREVIOUS_ANNOTATION="a2">
    <ANNOTATION_VALUE/></REF_ANNOTATION></ANNOTATION>
  <ANNOTATION><REF_ANNOTATION ANNOTATION_ID="a2" ANNOTATION_REF="a1">
    <ANNOTATION_VALUE/></REF_ANNOTATION></ANNOTATION>
</TIER>
<TIER TIER_ID="scene">
  <ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a1" TIME_SLOT_REF1="ts1" TIME_SLOT_REF2="ts2">
    <ANNOTATION_VALUE>kitchen</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>
</TIER>
</ANNOTATION_DOCUMENT>"""

_REGIONS = [
    {"ranges": [{"start": 21, "end": 40}], "timelinelabels": ["pour"]},
    {"ranges": [{"start": 41, "end": 60}], "timelinelabels": ["stir"]},
]
_UPLOAD = "/data/upload/3/0a1b2c3d-take%201.mp4"
_RESULTS = [{"from_name": "labels", "type": "timelinelabels", "value": one} for one in _REGIONS]
_ANNOTATIONS = [
    {"updated_at": "2026-02-01", "result": _RESULTS},
    {"updated_at": "2026-01-01", "result": _RESULTS[:1]},
    {"updated_at": "2026-03-01", "was_cancelled": True, "result": []},
]
LABEL_STUDIO = json.dumps([{"id": 1, "data": {"video": _UPLOAD}, "annotations": _ANNOTATIONS}])
LABEL_STUDIO_MIN = json.dumps([{"id": 1, "annotation_id": 2, "video": _UPLOAD, "labels": _REGIONS}])

_CVAT = """<annotations><version>1.1</version><meta><task><name>job</name>
<start_frame>10</start_frame><frame_filter>step=10</frame_filter>
<source>take 1.mp4</source></task></meta>{}</annotations>"""
CVAT_VIDEO = _CVAT.format(
    "".join(
        f'<track id="{first}" label="{label}">'
        + "".join(f'<box frame="{first + at}" outside="{at // 20}"/>' for at in (0, 10, 20))
        + "</track>"
        for label, first in (("pour", 20), ("stir", 40))
    )
)
CVAT_IMAGES = _CVAT.format(
    "".join(
        f'<image id="{frame}" name="frame_{frame:06}"><tag label="{label}"/></image>'
        for frame, label in ((20, "pour"), (30, "pour"), (40, "stir"), (50, "stir"))
    )
)

BORIS_EVENTS = """Observation id,Source,Time offset (s),Media duration (s),Subject,Behavior,\
Behavior type,Time
o,player #1:E:/lab/take 1.mp4,10,90.0,,pour,START,12.0
o,player #1:E:/lab/take 1.mp4,10,90.0,,sneeze,POINT,13.0
o,player #1:E:/lab/take 1.mp4,10,90.0,,stir,START,14.0
o,player #1:E:/lab/take 1.mp4,10,90.0,,pour,STOP,14.0
o,player #1:E:/lab/take 1.mp4,10,90.0,,stir,STOP,16.0
"""
BORIS_AGGREGATED = """Observation id\tMedia file\tBehavior\tBehavior type\tStart (s)\tStop (s)
o\tE:/lab/take 1.mp4\tpour\tSTATE\t2.000\t4.000
o\tE:/lab/take 1.mp4\tstir\tSTATE\t4.000\t6.000
"""

_ATTRIBUTES = {"1": {"aname": "Activity", "options": {"0": "pour", "1": "stir"}}}
VIA_CSV = f"""# Exported using VGG Image Annotator
# ATTRIBUTE = {json.dumps(_ATTRIBUTES)}
# CSV_HEADER = metadata_id,file_list,flags,temporal_coordinates,spatial_coordinates,metadata
"1_a","[""take 1.mp4""]",0,"[2,4]","[]","{{""1"":""0""}}"
"1_b","[""take 1.mp4""]",0,"[3.5]","[2,1,1,9,9]","{{""2"":""cup""}}"
"1_c","[""take 1.mp4""]",0,"[4,6]","[]","{{""1"":""1""}}"
"""
VIA_SEGMENTS = """# CSV_HEADER = metadata_id,file_list,temporal_segment_start,\
temporal_segment_end,metadata
"1_a","[""take 1.mp4""]",2,4,"{""TEMPORAL-SEGMENTS"":""pour""}"
"1_b","[""take 1.mp4""]",4,6,"{""TEMPORAL-SEGMENTS"":""stir""}"
"""
VIA_PROJECT = json.dumps(
    {
        "attribute": _ATTRIBUTES,
        "file": {"7": {"fname": "take 1.mp4"}},
        "view": {"1": {"fid_list": ["7"]}},
        "metadata": {
            "1_a": {"vid": "1", "z": [2, 4], "av": {"1": "0"}},
            "1_b": {"vid": "1", "z": [4, 6], "av": {"1": "1"}},
        },
    }
)

EXPORTS = {
    "elan.eaf": ELAN,
    "label-studio.json": LABEL_STUDIO,
    "label-studio-min.json": LABEL_STUDIO_MIN,
    "cvat-video.xml": CVAT_VIDEO,
    "cvat-images.xml": CVAT_IMAGES,
    "boris-events.csv": BORIS_EVENTS,
    "boris-aggregated.tsv": BORIS_AGGREGATED,
    "via.csv": VIA_CSV,
    "via-segments.csv": VIA_SEGMENTS,
    "via.json": VIA_PROJECT,
    "table.csv": "video,step,start,end\ntake 1,pour,2,0:04\ntake 1,stir,4.0,6\n",
}
