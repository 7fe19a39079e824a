"""`gitool review` finds planted faults, and its page works in a real browser."""

import csv
import json

import cv2
import numpy as np
import pytest
from gitool_curate.review import review, workflow
from gitool_curate.review.frames import Reviewed
from gitool_curate.review.labels import doubt_labels
from gitool_curate.review.page import write_page

import gitool

COLOURS = {"blood": (200, 20, 20), "polyp": (230, 220, 120), "normal": None}


@pytest.fixture(scope="module")
def offline(tmp_path_factory):
    """Options for a small network with random weights, which is enough to tell colours apart."""
    import timm
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(0)
    file = tmp_path_factory.mktemp("weights") / "random.safetensors"
    save_file(timm.create_model("test_resnet").state_dict(), file)
    return {"backbone": "test_resnet", "weights": file}


def draw(path, seed, *findings):
    """Writes a frame of tissue with a disc for each finding, and returns the discs' mask."""
    rng = np.random.default_rng(seed)
    relief = sum(cv2.resize(rng.normal(0, 9, (n, n)), (64, 64), interpolation=cv2.INTER_CUBIC) for n in (6, 12, 24))
    picture, mask = relief[..., None] + (170, 110, 100), np.zeros((64, 64), np.uint8)
    corners = rng.permutation([(16, 16), (48, 16), (16, 48), (48, 48)])
    for name, centre in zip(findings, corners.tolist(), strict=False):
        if COLOURS[name]:
            disc = cv2.circle(np.zeros_like(mask), centre, 15, 255, -1)
            picture[disc > 0] = relief[disc > 0, None] + COLOURS[name]
            mask |= disc
    gitool.write_image(path, picture.clip(0, 255).astype(np.uint8))
    return mask


def table(folder, rows, header=("path", "label")):
    gitool.write_csv(folder / "frames.csv", header, rows)
    return folder / "frames.csv"


def study(folder, count, given):
    """A table of frames that show each class in turn, with the labels in `given` in place of the true ones."""
    truth = {f"{n}.png": list(COLOURS)[n % 3] for n in range(count)}
    for number, (name, label) in enumerate(truth.items()):
        draw(folder / name, number, label)
    return table(folder, {**truth, **given}.items()), truth


def rows_of(file):
    with file.open(encoding="utf-8-sig", newline="") as opened:
        return list(csv.DictReader(opened))


def saved(page, file):
    with page.expect_download() as download:
        page.keyboard.press("s")
    download.value.save_as(file)
    return rows_of(file)


def test_wrong_labels_come_first_and_unlabelled_frames_get_suggestions(tmp_path, offline, gitool_cli):
    wrong = {"3.png": "normal", "10.png": "blood", "20.png": "polyp"}
    data, truth = study(tmp_path / "data", 60, {**wrong, "30.png": "", "31.png": ""})
    (tmp_path / "data/40.png").write_bytes(b"damaged")
    before = {path: gitool.digest(path) for path in data.parent.iterdir()}
    options = "--backbone", offline["backbone"], "--weights", offline["weights"]
    result = json.loads(gitool_cli("review", data, "--out", "out", "--json", *options).stdout)

    rows = rows_of(tmp_path / "out/suspects.csv")
    assert next(iter(rows[0])) == "path"
    assert {row["path"]: row["suggested"] for row in rows[:3]} == {name: truth[name] for name in wrong}
    assert [(row["path"], row["suggested"]) for row in rows[-2:]] == [("30.png", "blood"), ("31.png", "polyp")]
    assert (result["frames"], result["unlabelled"], result["labels_ranked"]) == (59, 2, 57)
    assert "40.png" in result["unreadable"][0]
    assert {path: gitool.digest(path) for path in data.parent.iterdir()} == before


def test_a_missing_one_of_several_labels_comes_first(tmp_path, offline):
    truth = {f"{n}.png": [("blood",), ("polyp",), ("blood", "polyp")][n % 3] for n in range(60)}
    for number, (name, labels) in enumerate(truth.items()):
        draw(tmp_path / "data" / name, number, *labels)
    data = table(tmp_path / "data", [(name, ";".join(own)) for name, own in {**truth, "5.png": ["polyp"]}.items()])
    first = rows_of(review(data, tmp_path / "out", **offline)["suspects"])[0]
    assert (first["path"], first["suggested"]) == ("5.png", "blood;polyp")


def test_near_copies_expose_a_label_that_the_features_cannot():
    rng = np.random.default_rng(0)
    copies = np.repeat(np.arange(40), 4)
    labels = rng.integers(0, 2, 40)[copies]
    labels[17] = 1 - labels[17]
    found = doubt_labels(rng.normal(size=(160, 8)), np.eye(2)[labels], copies % 5, copies, False)
    assert found.doubts.argmax() == 17
    assert found.reason(17, "ab").endswith("Closest near-copies with another label: 3 of 3.")


def test_a_patient_whose_labels_are_all_wrong_cannot_vouch_for_itself(tmp_path, offline, monkeypatch):
    seen = []
    monkeypatch.setattr(workflow, "doubt_labels", lambda *given: seen.append(given) or doubt_labels(*given))
    _, truth = study(tmp_path / "data", 45, {})
    rows = [(name, label, f"{label}{n // 9}") for n, (name, label) in enumerate(truth.items())]
    rows = [(name, "normal" if patient == "blood0" else label, patient) for name, label, patient in rows]
    result = review(table(tmp_path / "data", rows, ("path", "label", "patient")), tmp_path / "out", **offline)
    assert {row["group"] for row in rows_of(result["suspects"])[:3]} == {"blood0"}
    assert len({(row[2], fold) for row, fold in zip(rows, seen[0][2], strict=True)}) == 15


def test_a_class_of_one_patient_is_not_accused_for_being_new(tmp_path, offline):
    _, truth = study(tmp_path / "data", 30, {})
    rows = [(name, label, "one" if label == "polyp" else name) for name, label in truth.items()]
    result = review(table(tmp_path / "data", rows, ("path", "label", "patient")), tmp_path / "out", **offline)
    assert max(float(row["doubt"]) for row in rows_of(result["suspects"]) if row["label"] == "polyp") < 0.5
    assert "voted: 10. Too few patients, videos or distinct frames have polyp." in result["cautions"][0]


@pytest.mark.parametrize("labelled", [True, False])
def test_wrong_masks_come_first(tmp_path, offline, labelled):
    labels = ["polyp"] * 30 + ["normal"] * 6
    for number, label in enumerate(labels):
        mask = draw(tmp_path / f"data/{number}.png", number, label)
        faults = {4: mask[::-1, ::-1], 9: mask * 0, 14: mask * 0 + 255, 19: mask[:20]}
        gitool.write_image(tmp_path / f"data/m{number}.png", faults.get(number, mask))
    rows = [(f"{n}.png", f"m{n}.png", label)[: 2 + labelled] for n, label in enumerate(labels)]
    data = table(tmp_path / "data", rows, ("path", "mask", "label")[: 2 + labelled])
    rows = rows_of(review(data, tmp_path / "out", **offline)["suspects"])
    if labelled:
        rows.sort(key=lambda row: -float(row["mask_doubt"] or 0))
    assert {row["path"] for row in rows[:4]} == {"4.png", "9.png", "14.png", "19.png"}


def test_bad_requests_are_refused_before_any_work(tmp_path, gitool_cli, monkeypatch):
    data, _ = study(tmp_path / "data", 3, {})
    (tmp_path / "used").mkdir()
    (tmp_path / "used/corrections.csv").write_text("hours of work")
    refusals = {
        ("--out", "data/out"): "inside your data",
        ("--out", "used"): "not an empty folder",
        ("--classes", "a;b"): "Separate the names with commas",
        ("--weights", "w.pth"): "--backbone",
        (): "at most 2",
    }
    monkeypatch.setattr(workflow, "MOST_FRAMES", 2)
    for options, message in refusals.items():
        result = gitool_cli("review", data, *options)
        assert (result.exit_code, message in result.stderr) == (2, True), result.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "used"]


def test_100_frames_are_labelled_by_keyboard_saved_and_trained_on(tmp_path, browser_page):
    truth = {f"{n}.png": ("normal", "blood")[n % 2] for n in range(100)}
    for number, (name, label) in enumerate(truth.items()):
        draw(tmp_path / "data" / name, number, label)
    page = browser_page
    page.goto(review(tmp_path / "data", tmp_path / "out", classes=["blood"])["page"].as_uri())
    page.get_by_label("A new class").fill("normal")
    page.keyboard.press("Enter")
    for number in range(100):
        if number == 50:
            page.reload()
        page.keyboard.press("1" if truth[page.inner_text("#path")] == "blood" else "2")
    rows = saved(page, tmp_path / "corrections.csv")
    assert {row["path"]: row["label"] for row in rows} == truth
    assert {row["model_consulted"] for row in rows} == {"no"}

    (tmp_path / "recipe.yaml").write_text(
        "data: data\ncorrections: corrections.csv\nmodel: {use: cnn, width: 4, depth: 2}\nexplain: []\nreport: none\n"
        "train: {epochs: 5, image_size: 16, batch_size: 8, lr: 1e-2, device: cpu}\n"
    )
    run = gitool.train(tmp_path / "recipe.yaml", out=tmp_path / "run")
    assert {row["path"]: row["label"] for row in run.rows("split.csv")} == truth
    assert run.metrics["test"]["accuracy"]["value"] > 0.9
    assert (run.metrics["label_origins"]["corrected"], run.metrics["label_origins"]["test_after_model"]) == (100, 0)


def test_suspects_are_shown_first_and_a_second_review_builds_on_the_first(tmp_path, offline, browser_page):
    data, _ = study(tmp_path / "data", 30, {"3.png": "normal"})
    page = browser_page
    page.goto(review(data, tmp_path / "out", **offline)["page"].as_uri())
    assert page.inner_text("#path") == "3.png"
    page.keyboard.press("1")
    kept = page.inner_text("#path")
    page.keyboard.press("Enter")
    left_out = page.inner_text("#path")
    for key in "x1z":
        page.keyboard.press(key)
    rows = {row["path"]: row for row in saved(page, tmp_path / "c.csv")}
    assert rows.keys() == {"3.png", kept, left_out}
    assert list(rows["3.png"].values()) == ["3.png", "normal", "blood", "", "", "yes"]

    (tmp_path / "r.yaml").write_text("data: data/frames.csv\ncorrections: c.csv\n")
    again = {
        row["path"]: row["label"] for row in rows_of(review(tmp_path / "r.yaml", tmp_path / "2", **offline)["suspects"])
    }
    assert (set(list(again)[-2:]), again["3.png"], left_out in again) == ({"3.png", kept}, "blood", False)


def test_a_set_of_near_copies_is_labelled_at_once(tmp_path, browser_page):
    for number, seed in enumerate([0, 1, 0, 2, 0]):
        draw(tmp_path / f"data/{number}.png", seed)
    dimmer = (gitool.read_image(tmp_path / "data/4.png") * 0.9).astype(np.uint8)
    gitool.write_image(tmp_path / "data/4.png", dimmer)
    page = browser_page
    page.goto(review(tmp_path / "data", tmp_path / "out", classes=["a", "b"])["page"].as_uri())
    for key in "c1c2":
        page.keyboard.press(key)
    labels = {row["path"]: row["label"] for row in saved(page, tmp_path / "c.csv")}
    assert labels == {"0.png": "a", "1.png": "b", "2.png": "a", "4.png": "a"}


def test_several_labels_are_toggled_and_a_mask_is_marked(tmp_path, browser_page):
    for number in range(2):
        gitool.write_image(tmp_path / f"data/m{number}.png", draw(tmp_path / f"data/{number}.png", number, "blood"))
    data = table(tmp_path / "data", [(f"{n}.png", "a;b", f"m{n}.png") for n in range(2)], ("path", "label", "mask"))
    page = browser_page
    page.goto(review(data, tmp_path / "out", classes=["c"], masks=False)["page"].as_uri())
    for key in ("1", "3", "Enter", "1", "2", "m"):
        page.keyboard.press(key)
    saved(page, tmp_path / "c.csv")
    (tmp_path / "r.yaml").write_text("data: data/frames.csv\ncorrections: c.csv\n")
    samples = gitool.read_data(tmp_path / "r.yaml").listing.samples
    assert [(sample.labels, sample.mask is None) for sample in samples] == [(("b", "c"), False), ((), True)]


def test_names_stay_text_in_the_page_and_in_the_table(tmp_path, browser_page):
    names = ["=1+1.png", "<img src=x onerror=alert(1)>.png", "a \"b\", 'c' &amp; #%20 {{ d }} <!--.png", "息肉.png"]
    label = "</script><b>-x</b>"
    folder = tmp_path / "<i>study"
    for number, name in enumerate(names):
        draw(folder / name, number)
    page = browser_page
    page.goto(review(folder, tmp_path / "out", classes=[label, "@SUM(A1)"])["page"].as_uri())
    expected = {}
    for key in "1212":
        page.wait_for_selector("#picture[src^='file:']")
        assert page.locator("b, i, img[src=x]").count() == 0
        expected[page.inner_text("#path")] = {"1": label, "2": "@SUM(A1)"}[key]
        page.keyboard.press(key)
    assert expected.keys() == set(names)
    assert page.inner_text("h1") == "Review of <i>study"
    assert not [cell for row in saved(page, tmp_path / "c.csv") for cell in row.values() if cell.startswith(("=", "@"))]
    (tmp_path / "r.yaml").write_text(f"data: '{folder}'\ncorrections: c.csv\n")
    assert {s.path.name: s.label for s in gitool.read_data(tmp_path / "r.yaml").listing.samples} == expected


def test_a_browser_that_cannot_remember_says_so_and_still_saves(tmp_path, browser_page):
    draw(tmp_path / "data/0.png", 0)
    page = browser_page
    page.add_init_script("Storage.prototype.setItem = () => { throw new Error('full'); }")
    page.goto(review(tmp_path / "data", tmp_path / "out", classes=["a"])["page"].as_uri())
    page.keyboard.press("1")
    assert "cannot remember" in page.inner_text("#warning")
    assert [row["label"] for row in saved(page, tmp_path / "c.csv")] == ["a"]


def test_a_page_of_20000_frames_draws_only_a_few_and_remembers_them_all(tmp_path, browser_page, monkeypatch):
    from gitool_curate.review import page as writer

    draw(tmp_path / "0.png", 0)
    picture = writer._thumbnail(tmp_path / "0.png", 16)
    monkeypatch.setattr(writer, "_thumbnail", lambda path, side: picture)
    samples = [gitool.Sample(tmp_path / f"gone/{n}.png") for n in range(20_000)]
    frames = [Reviewed(s, f"gone/{s.path.name}", (64, 64), "", "", 0, False) for s in samples]
    write_page(tmp_path / "review.html", "many", gitool.Listing(tmp_path, samples), frames, ["a"], [])
    page = browser_page
    page.goto((tmp_path / "review.html").as_uri())
    for key in ("End", "c", "1"):
        page.keyboard.press(key)
    page.reload()
    assert (page.inner_text("#path"), page.inner_text("#status")) == ("gone/19999.png", "20,000 decided, not saved")
    assert page.locator("img").count() < 60
    assert page.evaluate("document.getElementById('picture').naturalWidth") == 16
