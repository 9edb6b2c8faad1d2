import json

import pytest

from stepsight.errors import StepsightError
from stepsight.formats.procedures import read_procedure_file, read_procedures
from stepsight.formats.subtitles import read_subtitles
from stepsight.types import Procedure, Segment

STEPS = ("Boil 1.5 l of water", "Steep: 3 min", "no")
A, B, C = STEPS
TEA = {
    "Tea.txt": f"{A}\n\n{B}\n{C}\n",
    "titled.txt": f"Tea\n\n1) {A}\n2) {B}\n3) {C}",
    "colon.txt": f"Tea:\n{A}\n{B}\n{C}",
    "worded.txt": f"Tea\r\nStep 1: {A}\r\nStep 2: {B}\r\nStep 3: {C}\r\n",
    "bullets.txt": f"Tea\n\u2022 {A}\n\u2022 {B}\n\u2022 {C}\n",
    "recipe.md": "# Tea\nA drink.\n## Ingredients\n- leaves\n## Steps\n"
    f"1. **Boil** 1.5 l\n   of water\n   - not more\n1. {B}\n1. {C}\n\nEnjoy it.\n",
    "headings.md": f"# Tea\n## 1. {A}\n\nA kettle helps.\n## 2. {B}\n## 3. {C}\n",
    "checks.md": f"Tea\n===\n- [ ] {A}\n- [x] {B}\n- [ ] {C}\n",
    "one.yaml": f"task: Tea\nsteps:\n  - {A}\n  - {B}\n  - {C}\n",
    "map.yml": f"Tea:\n  - {A}\n  - {B}\n  - {C}\n",
    "Tea.json": json.dumps(STEPS),
    "graphs.json": json.dumps({"Tea": {"steps": STEPS}}),
    "objects.json": json.dumps([{"Title": "Tea", "Steps": [{"text": step} for step in STEPS]}]),
    "lines.jsonl": json.dumps({"task": "Tea", "steps": STEPS}) + "\n\n",
    "tasks_primary.txt": f"12\nTea\nhttps://example.org/tea\n3\n{','.join(STEPS)}\n\n",
}


def written(folder, name, text, encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding))
    return folder / name


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", TEA)
def test_every_form_gives_the_same_procedure(tmp_path, name, encoding):
    assert read_procedures(written(tmp_path, name, TEA[name], encoding)) == [
        Procedure("Tea", STEPS)
    ]


def test_several_procedures_and_their_partial_orders(tmp_path):
    text = "# Tea\n1. boil\n2. cup\n3. pour (after 1, 2)\n\n# Toast\n- slice\n- grill\n"
    tea = Procedure("Tea", ("boil", "cup", "pour"), ((0, 2), (1, 2)))
    toast = Procedure("Toast", ("slice", "grill"))
    assert read_procedures(written(tmp_path, "a.md", text)) == [tea, toast]
    assert read_procedures(written(tmp_path, "a.txt", text.replace("# ", ""))) == [tea, toast]
    text = "steps: [boil, '', cup, pour]\nbefore: [[Boil, pour], [2, 3]]"
    assert read_procedures(written(tmp_path, "Tea.yaml", text)) == [tea]


def test_the_wikihow_folder_has_titles_and_empty_entries(tmp_path):
    articles = [[{"headline": "boil"}, {"headline": " "}], [], [{"headline": "slice"}]]
    written(tmp_path, "step_label_text.json", json.dumps(articles))
    written(tmp_path, "article_id_to_title.txt", "0\tTea\n1\tNothing\n2\tToast\n")
    read = read_procedure_file(tmp_path)
    assert read.procedures == [Procedure("Tea", ("boil",)), Procedure("Toast", ("slice",))]
    assert (read.empty_steps, read.empty_procedures) == (1, 1)


def test_the_real_files(data, benchmark_labels):
    read = read_procedure_file(data / "wikihow/procedures.jsonl")
    assert (len(read.procedures), len(read.kept), read.empty_steps) == (2110, 33437, 24)
    assert len(read_procedures(benchmark_labels / "crosstask/crosstask_release")) == 83
    assert all(one.before for one in read_procedures(data / "cook/task_graphs.json"))


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.txt", "", "no procedure with any step"),
        ("a.md", "# Tea\n", "no procedure with any step"),
        ("a.json", "[]", "no procedure with any step"),
        ("a.json", "7", "expected a list of steps"),
        ("a.json", '{"task": "Tea"}', "no list of steps"),
        ("a.jsonl", '{"steps": ["a"]}\n{"steps": [', "line 2 is not valid JSON"),
        ("a.yaml", "steps: [a", "not valid YAML"),
        ("a.yaml", "steps: [a, b]\nbefore: [[0, 1], [1, 0]]", "cycle: .*a -> b"),
        ("a.yaml", "steps: [a, b]\nbefore: [[0, 2]]", "0 to 1"),
        ("a.yaml", "steps: [a, a, b]\nbefore: [[a, b]]", "twice"),
        ("a.txt", "1. a (after 4)", "step 4, which is absent"),
        ("a.docx", "PK", "are read from"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, name, text, cause):
    with pytest.raises(StepsightError, match=f"{name}: .*{cause}"):
        read_procedures(written(tmp_path, name, text))


SRT = "1\n00:00:01,000 --> 00:00:02,500\n<i>boil</i> the\nwater\n\n2\n00:01:00,000 --> 00:01:01,000\nsalt & stir\n"  # noqa: E501
VTT = """WEBVTT

NOTE made by
hand

first
00:01.000 --> 00:02.500 align:start position:0%
<v Ann>boil<00:00:01.500><c> the</c>
water

NOTE again

second
01:00.000 --> 01:01.000
salt &amp; stir
"""


@pytest.mark.parametrize(("name", "text"), [("a.srt", SRT), ("a.vtt", VTT)])
def test_subtitles_keep_only_what_is_said(tmp_path, name, text):
    cues = [Segment("boil the water", 1, 2.5), Segment("salt & stir", 60, 61)]
    assert read_subtitles(written(tmp_path, name, text.replace("\n", "\r\n"))) == cues
    with pytest.raises(StepsightError, match="no subtitles"):
        read_subtitles(written(tmp_path, name, "just words"))


def test_a_stray_list_item_does_not_hide_plain_steps_silently(tmp_path, caplog):
    read_procedures(written(tmp_path, "a.txt", "boil\nsteep\npour\n- not too much"))
    assert "2 other lines are left out" in caplog.text


@pytest.mark.parametrize("line", ["\x1b[1;32m2. Steep\x1b[0m", "\u200b2. Steep"])
def test_unseen_characters_do_not_hide_a_list_item(line, tmp_path):
    (path := tmp_path / "tea.txt").write_text(f"1. Boil\n{line}\n3. Pour\n", "utf-8")
    assert read_procedures(path)[0].steps == ("Boil", "Steep", "Pour")
