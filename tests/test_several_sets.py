"""A list under `data`: each set is a source, and nothing of one is mistaken for another's."""

import csv
import shutil

import numpy as np
import pytest
from PIL import Image

import gitool
from gitool import InputError, UndecidedError
from gitool.recipe import load_recipe, save_recipe
from gitool.workflows.audit import audit
from gitool.workflows.prepare import list_samples, prepare
from gitool.workflows.run_frames import files_state

TINY = "model: {use: cnn, width: 4, depth: 2}\ntrain: {epochs: 1, image_size: 16, batch_size: 4, device: cpu}\n"
pytestmark = pytest.mark.usefixtures("gitool_cache")


def write(root, names, seed=0):
    rng = np.random.default_rng(seed)
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        picture = Image.fromarray(rng.integers(40, 220, (12, 12, 3), dtype=np.uint8)).resize((48, 48))
        (Image.fromarray(np.tri(48, dtype=np.uint8) * 255) if "masks" in name else picture).save(root / name)


def recipe(folder, text):
    (folder / "r.yaml").write_text(text)
    return folder / "r.yaml"


@pytest.fixture
def two(tmp_path):
    """Two hospitals that number their patients alike, and spell a class differently."""
    for seed, (name, polyp) in enumerate([("oslo", "polyp"), ("rome", "Polyp")]):
        write(tmp_path / name, [f"{c}/p{p}/1.png" for c in (polyp, "normal") for p in range(8)], seed)
    sets = "".join(f"  - {{path: {name}, levels: [class, group]}}\n" for name in ("oslo", "rome"))
    return recipe(tmp_path, f"data:\n{sets}{TINY}explain: []")


def test_classes_are_matched_and_patients_are_not(two):
    listing = load_recipe(two).listing()
    assert (len(listing.classes), {sample.source for sample in listing.samples}) == (2, {"oslo", "rome"})
    assert len({sample.group for sample in listing.samples}) == 16
    same = load_recipe(two, ["data.0.name=ours", "data.1.name=ours"]).listing()
    assert len({sample.group for sample in same.samples}) == 8


def test_copies_are_found_across_sets(two, tmp_path):
    shutil.copy(tmp_path / "oslo/polyp/p0/1.png", tmp_path / "rome/Polyp/p5/1.png")
    assert len(set(prepare(list_samples(load_recipe(two))).groups)) == 15
    assert len(audit(two, tmp_path / "audit").copies) == 1


def test_a_set_of_normal_frames(tmp_path):
    write(tmp_path, ["seg/images/1.png", "seg/masks/1.png", "clean/1.png", "cls/polyp/1.png", "cls/healthy/1.png"])
    masks = load_recipe(recipe(tmp_path, "data: [seg, {path: clean, normal: true}]")).listing()
    assert [(s.label, s.mask) for s in masks.samples] == [(None, tmp_path / "seg/masks/1.png"), (None, "empty")]
    assert load_recipe(recipe(tmp_path, "data: [seg, clean]")).listing().samples[1].mask is None
    labels = load_recipe(recipe(tmp_path, "data: [cls, {path: clean, normal: true}]")).listing()
    assert [sample.label for sample in labels.samples] == ["healthy", "polyp", "healthy"]
    with pytest.raises(InputError, match="declared normal"):
        load_recipe(recipe(tmp_path, "data: [clean, {path: cls, normal: true}]")).listing()


def test_plain_masks_beside_masks_with_classes(tmp_path):
    write(tmp_path, ["a/images/1.png", "a/masks/1_BE.png", "a/masks/1_polyps.png", "b/images/1.png", "b/masks/1.png"])
    path = recipe(tmp_path, "data: [{path: a, rename: {polyps: polyp}}, {path: b}]")
    with pytest.raises(UndecidedError, match=r"rename: {finding: polyp}"):
        load_recipe(path).listing()
    listing = load_recipe(path, ["data.1.rename={finding: polyp}"]).listing()
    assert [set(gitool.mask_layers(sample, (48, 48)).planes) for sample in listing.samples] == [
        {"BE", "polyp"},
        {"polyp"},
    ]


def test_the_list_is_saved_as_a_list_and_its_faults_are_placed(two, tmp_path):
    save_recipe(tmp_path / "saved.yaml", load_recipe(two))
    assert load_recipe(tmp_path / "saved.yaml").spec() == load_recipe(two).spec()
    assert [own["name"] for own in load_recipe(two).spec()["data"]] == ["oslo", "rome"]
    with pytest.raises(InputError, match=r"r\.yaml:3: data\.1\.level: unknown key"):
        load_recipe(recipe(tmp_path, "data:\n  - {path: oslo}\n  - {path: rome, level: class}"))
    with pytest.raises(InputError, match="in two of the sets"):
        load_recipe(recipe(tmp_path, "data: [oslo/polyp/p1, oslo/polyp/p1]")).listing()


def test_a_run_on_several_sets_is_scored_again_and_keeps_its_patients_out(two, tmp_path):
    run = gitool.train(two, "report=none", out=tmp_path / "run")
    (tmp_path / "archive").mkdir()
    moved = (tmp_path / "rome").rename(tmp_path / "archive/2024")
    again = gitool.evaluate(run.path, f"data.1.path={moved}", out=tmp_path / "again")
    assert again["test"]["accuracy"].value == run.metrics["test"]["accuracy"]["value"]
    assert not any("changed" in caution for caution in again["cautions"])

    write(tmp_path / "later", [f"{c}/p{p}/2.png" for c in ("polyp", "normal") for p in range(10)], seed=9)
    later = recipe(tmp_path, "data: {path: later, levels: [class, group]}")
    with pytest.raises(InputError, match="--patients same"):
        gitool.evaluate(run.path, data=later, out=tmp_path / "asked")
    gitool.evaluate(run.path, data=later, out=tmp_path / "same", patients="same")
    with (tmp_path / "same/predictions.csv").open() as file:
        scored = {row["path"].split("/")[1] for row in csv.DictReader(file)}
    learnt = {row["path"].split("/")[2] for row in run.rows("split.csv") if row["split"] != "test"}
    assert scored == {f"p{p}" for p in range(10)} - learnt


def test_a_change_to_any_set_is_noticed_without_listing(two):
    dataset = load_recipe(two).data
    before = files_state(dataset)
    assert before and files_state(dataset) == before
    last = dataset.build().samples[-1].path
    last.rename(last.with_stem("renamed"))
    assert files_state(dataset) != before
