"""The pages, in real Chromium."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import stepsight
from stepsight.corpus import Corpus
from stepsight.graph.store import graph_file
from stepsight.web.graph_views import KnowledgeView
from tests.making import STEPS, write_csv
from tests.test_web_support import MARKUP, PATIENCE, add_take, large_graph

pytest_plugins = ["tests.test_web_support"]

LABELLED, PREDICTED = ".track.labelled .block", ".track.predicted .block"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=1000 * PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def visit(browser, serve):
    """Open a page. A script error, a dialog or a request to another server fails the test."""
    context, troubles = browser.new_context(viewport={"width": 1280, "height": 900}), []
    context.set_default_timeout(1000 * PATIENCE)

    def open_page(client, place=""):
        page, own = context.new_page(), (str(client.base_url), "blob:")
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("dialog", lambda dialog: (troubles.append(dialog.type), dialog.accept()))
        page.on("request", lambda sent: sent.url.startswith(own) or troubles.append(sent.url))
        page.goto(f"{client.base_url}/#/{place}")
        return page

    yield open_page
    context.close()
    assert not troubles


def press(page, name):
    page.bring_to_front()  # a tab behind another draws slowly, and a click waits for it
    page.get_by_role("button", name=name, exact=True).click()


def point_at(page, share):
    track = page.locator(".track.predicted").bounding_box()
    return track["x"] + share * track["width"], track["y"] + track["height"] / 2


def drop(page, selector, file):
    transfer = page.evaluate_handle(
        """([name, bytes]) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([new Uint8Array(bytes)], name));
            return transfer;
        }""",
        [file.name, list(file.read_bytes())],
    )
    page.locator(selector).first.dispatch_event("drop", {"dataTransfer": transfer})


def stored(corpus, name):
    return [(one.step, one.start, one.end) for one in Corpus.open(corpus).videos[name].steps]


def test_the_library_filters_searches_and_takes_a_dropped_file(
    visit, serve, own_corpus, model, simulated, tmp_path
):
    page = visit(serve(own_corpus, model))
    expect(page.locator(".card")).to_have_count(24)
    page.get_by_label("Task").select_option("tyre")
    expect(page.locator(".card .task")).to_have_text(["tyre"] * 8)
    page.get_by_label("Task").select_option("")
    page.get_by_label("Labels").select_option("unlabelled")
    expect(page.get_by_text("No video fits")).to_be_visible()

    drop(
        page,
        ".library",
        tmp_path / shutil.copy(simulated / "features/toast_0.npy", tmp_path / "new.npy"),
    )
    expect(page.locator(".notice")).to_contain_text("Added new")
    expect(page.locator(".card")).to_contain_text(["newtoastpredicted"])

    page.get_by_label("Search by phrase").fill("tighten")
    press(page, "Search")
    page.locator(".clip").first.click()
    expect(page.locator(".now .step")).to_have_text("tighten")


def test_the_step_and_forecast_follow_the_playhead_and_findings_stand_out(
    visit, serve, own_corpus, model
):
    add_take(own_corpus, "muddled", ["boil", "steep", "strain", "serve", "stir"])
    page = visit(serve(own_corpus, model), "video/muddled")
    expect(page.locator(".gap")).to_have_text(["missing: sweeten"])
    expect(page.locator(".block.out_of_order")).to_have_text([re.compile("serve|stir")])
    expect(page.locator(".ranked li").first).to_contain_text("steep")
    page.mouse.click(*point_at(page, 14.5 / 40))
    expect(page.locator(".readout")).to_have_text("0:14 / 0:40")
    expect(page.locator(".now .step")).to_have_text("steep")
    expect(page.locator(".ranked li").first).to_contain_text("strain")
    press(page, "Play")  # features alone: the page keeps the time itself
    expect(page.locator(".now .step")).not_to_have_text("steep")

    page.get_by_text("Download chapters").click()
    with page.expect_download() as download:
        page.get_by_text("WebVTT").click()
    assert download.value.suggested_filename == "muddled.vtt"
    assert "00:00:08.000 --> 00:00:16.000\nsteep" in download.value.path().read_text()


def test_videos_play_and_others_are_shown_frame_by_frame(visit, serve, filmed):
    page = visit(serve(filmed))
    expect(page.locator(".card img").first).to_have_js_property("naturalWidth", 64)
    page.locator(".card", has_text="fade_0").click()
    expect(page.locator("video")).to_have_js_property("videoWidth", 64)
    page.keyboard.press("ArrowRight")
    expect(page.locator("video")).to_have_js_property("currentTime", 1)
    page.keyboard.press("Space")
    expect(page.locator(".readout")).not_to_have_text("0:01 / 0:12")

    page.get_by_role("link", name="Library").click()
    page.locator(".card", has_text="old #1?").click()
    expect(page.get_by_text("cannot play the file")).to_be_visible()
    expect(page.locator(PREDICTED).first).to_be_visible()
    page.mouse.click(*point_at(page, 6.2 / 12))
    expect(page.locator(".screen img")).to_have_attribute("src", re.compile(r"at=6\.0"))
    expect(page.locator(".screen img")).to_have_js_property("naturalWidth", 64)


def test_the_playhead_follows_seeks_that_the_page_did_not_make(visit, serve, filmed):
    page = visit(serve(filmed), "video/fade_0")
    expect(page.locator("video")).to_have_js_property("videoWidth", 64)
    page.locator("video").evaluate("video => { video.currentTime = 9 }")
    expect(page.locator(".readout")).to_have_text("0:09 / 0:12")
    assert page.locator(".playhead").bounding_box()["x"] == pytest.approx(
        point_at(page, 9 / 12)[0], abs=3
    )
    page.evaluate("() => { location.hash = '#/video/fade_0?at=3' }")
    expect(page.locator(".readout")).to_have_text("0:03 / 0:12")


def test_labels_that_overlap_get_lanes_of_their_own(visit, serve, own_corpus, tmp_path):
    spans = {"boil": (0, 30), "steep": (8, 16), "strain": (16, 24), "stir": (20, 22)}
    rows = [["tea_0", step, *span] for step, span in (spans | {"serve": (30, 48)}).items()]
    table = write_csv(tmp_path / "steps.csv", [["video", "step", "start", "end"], *rows])
    stepsight.add(own_corpus, steps=table)
    page = visit(serve(own_corpus), "video/tea_0")
    expect(page.locator(LABELLED)).to_have_count(5)

    def lanes():
        track = page.locator(".track.labelled").bounding_box()
        boxes = [block.bounding_box() for block in page.locator(LABELLED).all()]
        assert max(box["y"] + box["height"] for box in boxes) == track["y"] + track["height"]
        return [(box["y"] - track["y"]) // box["height"] for box in boxes]

    assert lanes() == [0, 1, 1, 2, 0]
    page.locator(LABELLED, has_text="boil").get_by_role("button").click()  # nothing covers it
    page.keyboard.press("Delete")
    expect(page.locator(LABELLED)).to_have_count(4)
    assert lanes() == [0, 0, 1, 0]


def test_correcting_saving_retraining_and_reloading(visit, serve, own_corpus, own_model):
    add_take(own_corpus, "fresh")
    page = visit(serve(own_corpus, own_model), "video/fresh")
    press(page, "Use prediction")
    expect(page.locator(LABELLED)).to_have_text(STEPS["tea"])

    page.get_by_role("slider", name="end of boil").hover()
    page.mouse.down()
    page.mouse.move(*point_at(page, 10 / 48), steps=4)
    page.mouse.up()
    expect(page.get_by_label("Start of step 2")).to_have_value("10")
    press(page, "Undo")  # one drag is one change
    expect(page.get_by_label("End of step 1")).to_have_value("8")
    press(page, "Redo")
    press(page, "Retrain")
    expect(page.locator(".notice")).to_contain_text("unsaved changes")
    press(page, "Close")
    page.get_by_label("Name of step 6").fill("pour out")
    press(page, "Save labels")
    expect(page.locator(".status")).to_have_text("Saved")
    labels = stored(own_corpus, "fresh")
    assert (*labels[:2], labels[-1]) == (("boil", 0, 10), ("steep", 10, 16), ("pour out", 40, 48))

    press(page, "Retrain")
    expect(page.locator(".notice")).to_contain_text("Trained the model")
    assert "pour out" in stepsight.load(own_model).manifest.vocabulary.steps
    page.reload()
    expect(page.locator(LABELLED)).to_have_text([*STEPS["tea"][:5], "pour out"])
    expect(page.get_by_label("End of step 1")).to_have_value("10")
    page.get_by_role("link", name="Graph").click()
    expect(page.locator(".node", has_text="pour out")).to_be_visible()


def test_labels_are_corrected_by_keyboard_and_survive_a_visit_elsewhere(visit, serve, own_corpus):
    page = visit(serve(own_corpus), "video/tea_0?at=4")
    expect(page.locator(LABELLED)).to_have_count(6)
    page.keyboard.press("n")
    page.keyboard.type("wait\n")
    for key in ("Tab", "ArrowRight", "Shift+ArrowRight", "Tab", "Tab", "Delete"):
        page.keyboard.press(key)
    expect(page.locator(LABELLED)).to_have_text(["boil", "wait", *STEPS["tea"][2:]])
    for key in ("[", "Delete", "Control+z", "Enter"):
        page.keyboard.press(key)
    page.keyboard.type("sugar\n")

    page.get_by_role("link", name="Library").click()
    expect(page.locator(".card")).to_have_count(24)
    page.go_back()
    expect(page.locator(".status")).to_have_text("Unsaved changes")
    page.keyboard.press("Control+s")
    expect(page.locator(".status")).to_have_text("Saved")
    expected = [("boil", 0, 4), ("wait", 4, 9.1), ("strain", 9.1, 24), ("sugar", 24, 32)]
    assert stored(own_corpus, "tea_0")[:4] == expected


def test_a_second_tab_is_told_before_it_overwrites(visit, serve, own_corpus):
    client = serve(own_corpus)
    first, second = visit(client, "video/tea_0"), visit(client, "video/tea_0")

    def rename(page, name):
        page.get_by_label("Name of step 1").fill(name)
        press(page, "Save labels")

    expect(second.locator(LABELLED)).to_have_count(6)
    rename(first, "heat")
    expect(first.locator(".status")).to_have_text("Saved")
    rename(second, "warm")
    expect(second.get_by_role("alert")).to_contain_text("changed elsewhere")
    assert stored(own_corpus, "tea_0")[0][0] == "heat"
    press(second, "Overwrite with mine")
    expect(second.locator(".status")).to_have_text("Saved")
    assert stored(own_corpus, "tea_0")[0][0] == "warm"

    rename(first, "simmer")
    press(first, "Load theirs")
    expect(first.locator(LABELLED).first).to_have_text("warm")
    press(first, "Undo")
    expect(first.locator(LABELLED).first).to_have_text("simmer")


def test_plans_follow_their_ends_and_constraints(visit, serve, corpus, model):
    page = visit(serve(corpus, model), "plan")
    best = page.locator(".plan").first.locator(".step-name span")
    expect(best).to_have_text(STEPS["tea"])
    for end in ("Start", "Goal"):
        page.get_by_label(f"{end} video").fill("tyre_7")
    expect(best).to_have_text(STEPS["tyre"])
    page.get_by_label("Goal time").fill("22")
    page.get_by_label("Steps", exact=True).select_option("3")
    expect(best).to_have_text(["loosen", "lift", "swap"])
    expect(page.locator(".plan .figure").first).to_have_text(re.compile(r"\d\d%"))
    for rule in ("Must avoid", "Must include"):
        page.get_by_label(rule).fill("lift")
        page.keyboard.press("Enter")
        expect(page.locator(".plan", has_text="lift")).to_have_count(0)
    expect(page.get_by_role("alert")).to_contain_text("must appear, but it also must not")


def test_a_dropped_picture_is_planned_from_and_steps_have_frames(visit, serve, filmed):
    page = visit(serve(filmed), "plan")
    expect(page.locator(".plan img").first).to_have_js_property("naturalWidth", 64)
    with page.expect_response("**/api/plans") as planned:
        drop(page, ".end", filmed.parent / "dark.png")
    assert planned.value.ok and "picture" in planned.value.request.post_data_json["start"]
    expect(page.get_by_alt_text("dark.png")).to_have_js_property("naturalWidth", 64)


def test_the_graph_shows_a_task_and_leads_to_clips(visit, serve, corpus):
    page = visit(serve(corpus), "graph")
    press(page, "tyre")
    expect(page.locator(".node")).to_have_text(STEPS["tyre"])
    expect(page.locator("svg.back .edge")).to_have_text(["lower → swap: 25%"])
    page.locator(".node", has_text="lift").click()
    expect(page.locator(".after .neighbour")).to_have_text(["swap75%", "lower25%"])
    page.locator(".clip").first.click()
    expect(page.locator(".now .step")).to_have_text("lift")


def test_a_graph_of_30000_nodes_comes_in_small_pieces(visit, serve, own_corpus):
    client, view = serve(own_corpus), KnowledgeView(large_graph())
    graph_file(own_corpus).parent.mkdir()
    graph_file(own_corpus).touch()
    client.workspace.knowledge = lambda: view
    page = visit(client, "graph")
    expect(page.get_by_text("30,000 steps in 3,000 tasks")).to_be_visible()
    page.get_by_label("Find a task or step").fill("29999")
    press(page, "step 29999 of many")
    expect(page.locator(".canvas h2")).to_have_text("task 2999")
    page.locator(".after .neighbour").click()  # to the step that 3,000 others lead to
    expect(page.locator(".canvas h2")).to_have_text("task 0")
    assert page.locator("*").count() < 400
    for path in ("", "?words=step", "/task?name=task 0", "/steps/0"):
        assert len(client.get(f"/api/graph/knowledge{path}").content) < 10_000


def test_text_stays_text_and_every_page_fits_a_phone(visit, serve, own_corpus, tmp_path):
    add_take(own_corpus, MARKUP)
    rows = [[MARKUP, MARKUP, f"{MARKUP} {at}", 8 * at, 8 * at + 8] for at in range(6)]
    table = write_csv(tmp_path / "steps.csv", [["video", "task", "step", "start", "end"], *rows])
    stepsight.add(own_corpus, steps=table)
    stepsight.train(own_corpus, own_corpus / "model")
    page = visit(serve(own_corpus))
    page.set_viewport_size({"width": 360, "height": 740})
    for place, selector in (
        ("", ".card .name"),
        (f"video/{MARKUP}", LABELLED),
        (f"graph?task={MARKUP}", ".node"),
        ("plan", "select"),
    ):
        page.evaluate("place => { location.hash = `#/${place}` }", place)
        expect(page.locator(selector).first).to_contain_text(MARKUP)
        assert page.locator("img[src=x]").count() == 0
        assert page.evaluate("() => document.documentElement.scrollWidth") == 360, place
