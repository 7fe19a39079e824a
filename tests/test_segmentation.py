import numpy as np
import pytest
import torch
from sklearn import metrics as reference

import gitool
from gitool import Batch, Evidence, InputError, Predictions, Sample, Task
from gitool.builtin.unet import Unet
from gitool.files import read_csv
from gitool.nn.unet import mask_loss
from gitool.tasks.segmentation import Segmentation, SegmentationTask


def evaluate(folder, truth, found):
    samples = []
    for number, mask in enumerate(truth):
        gitool.write_image(path := folder / f"{number}.png", mask.astype(np.uint8) * 255)
        samples.append(Sample(path, mask=path if mask.any() else "empty"))
    return Segmentation().build()(Evidence(samples, Predictions(masks=found), np.arange(len(samples)), []))


@pytest.fixture
def masks():
    rng = np.random.default_rng(0)
    truth = [rng.random((side, 20)) < 0.3 for side in (8, 12, 30, 50)]
    return truth, [np.zeros_like(truth[0]), *(mask ^ (rng.random(mask.shape) < 0.2) for mask in truth[1:])]


def test_scores_are_scikit_learns(tmp_path, masks):
    metrics = evaluate(tmp_path, *masks).metrics
    truth, found = ([mask.ravel() for mask in side] for side in masks)
    functions = {
        "dice": reference.f1_score,
        "iou": reference.jaccard_score,
        "pixel_precision": lambda *pair: reference.precision_score(*pair, zero_division=0),
        "pixel_recall": reference.recall_score,
        "pixel_accuracy": reference.accuracy_score,
    }
    for key, function in functions.items():
        assert metrics[key].value == pytest.approx(np.mean(list(map(function, truth, found))))
        assert metrics[key].low < metrics[key].value < metrics[key].high
    for key in ("dice", "iou"):
        assert metrics[f"pooled_{key}"].value == pytest.approx(functions[key](np.hstack(truth), np.hstack(found)))


def test_empty_frames_are_scored_apart(tmp_path, masks):
    truth, found = masks
    empty, speck = np.zeros((9, 9), bool), np.eye(9, dtype=bool)
    result = evaluate(tmp_path, [*truth, *[empty] * 4], [*found, empty, empty, empty, speck])
    assert result.metrics["false_mask_rate"].value == 0.25
    assert result.columns["dice"][4:] == [None] * 4
    assert [len(block.pictures) for block in result.blocks()[2:]] == [4, 1]
    assert result.metrics["dice"].value == pytest.approx(evaluate(tmp_path, truth, found).metrics["dice"].value)
    alone = evaluate(tmp_path, [empty] * 2, [empty, speck]).metrics
    assert alone["dice"].value is None and alone["pooled_dice"].value is None


def test_dice_is_given_by_the_size_of_the_true_mask(tmp_path):
    rows = np.indices((100, 10))[0]
    truth, found = ([rows < height for height in own] for own in ((1, 1, 5, 40), (0, 3, 5, 10)))
    sizes = evaluate(tmp_path, truth, found).metrics["by_mask_size"]
    scores = [(own["frames"], own["dice"].value, own["found"].value) for own in sizes.values()]
    assert list(sizes) == ["small", "medium", "large"] and scores == [(2, 0.25, 0.5), (1, 1, 1), (1, 0.4, 1)]


def test_the_cut_of_masks_can_move_after_training():
    logits, task = np.log([[[[0.1, 0.3, 0.7]]]]) - np.log([0.9, 0.7, 0.3]), Task((), 3, masks=True)
    for cut, marked in ((0.5, [0, 0, 1]), (0.2, [0, 1, 1])):
        handler = SegmentationTask().build(gitool.TaskContext(task, Unet(mask_threshold=cut)))
        assert (handler.activate(logits, {})["masks"].ravel() > 0.5).tolist() == marked


def test_vit_patches_outlines_a_planted_finding_only_where_it_calls_one(tmp_path):
    model = {"use": "vit-patches", "backbone": "test_vit", "pretrained": False, "blocks": 1}
    recipe = {"data": {"use": "phantom", "frames": 120, "size": 96}, "model": model, "report": "none"}
    run = gitool.train({**recipe, "train": {"image_size": 96, "epochs": 12}}, out=tmp_path / "run")
    assert run.info.engine == "onnx" and run.metrics["test"]["balanced_accuracy"]["value"] > 0.85
    rows = run.predictions
    assert (rows.predicted_pixels[rows.predicted != "normal"] > 0).all() and rows.dice.mean() > 0.4


def test_an_unknown_mask_teaches_nothing():
    logits = torch.zeros(2, 1, 4, 4, requires_grad=True)
    batch = Batch(logits, torch.zeros(2), torch.ones(2), torch.ones(2, 1, 4, 4), torch.tensor([True, False]))
    loss = mask_loss(logits, batch)
    loss.backward()
    assert loss.item() == pytest.approx(np.log(2) + 1 - 17 / 25)
    assert logits.grad[0].all() and not logits.grad[1].any()


@pytest.mark.parametrize(
    ("encoder", "side"), [("test_resnet", 50), ("test_efficientnet", 64), ("test_vit", 64), ("test_mambaout", 64)]
)
def test_any_kind_of_encoder_gives_a_mask_of_the_frames_size(encoder, side):
    network = Unet(encoder=encoder, pretrained=False).build(Task(("a", "b"), side, channels=1, masks=True))
    outputs = network(torch.rand(2, 1, side, side))
    assert outputs["masks"].shape == (2, 1, side, side) and outputs["logits"].shape == (2, 2)


def test_patches_must_cover_the_frame():
    with pytest.raises(InputError, match="multiple"):
        Unet(encoder="test_vit", pretrained=False).build(Task((), 70, masks=True))


def test_it_predicts_what_the_data_has():
    assert Unet().outputs(Task(("polyp",), 64, masks=True)) == {"masks"}
    assert Unet().outputs(Task(("a", "b"), 64)) == {"classes"}
    assert Unet(predict="classes").outputs(Task(("a", "b"), 64, masks=True)) == {"classes"}


def test_the_kept_epoch_answers_for_masks_too(tmp_path, monkeypatch):
    import gitool.builtin.unet.network  # which keeps the real loss to learn from

    planted = iter([30.0, 10.0, 20.0])  # one validation batch in each epoch
    monkeypatch.setattr("gitool.nn.mask_loss", lambda *_: torch.tensor(next(planted)))
    recipe = tmp_path / "both.yaml"
    recipe.write_text(
        "data: {use: phantom, frames: 48, size: 64}\nexplain: []\nreport: none\n"
        "model: {use: unet, encoder: test_resnet, pretrained: false, width: 8}\n"
        "train: {image_size: 32, epochs: 3, batch_size: 48}"
    )
    run = gitool.train(recipe, out=tmp_path / "run")
    of_classes = np.array([float(row["val_loss"]) for row in read_csv(run.path / "history.csv")][-3:]) - [30, 10, 20]
    assert ((of_classes > 0) & (of_classes < 1.5)).all()  # a calibrated loss is never far above chance's


def test_unet_outlines_planted_lesions_in_an_images_own_pixels(tmp_path):
    recipe = tmp_path / "unet.yaml"
    recipe.write_text(
        "data: {use: phantom, frames: 96, size: 64}\nexplain: []\n"
        "model: {use: unet, encoder: test_resnet, pretrained: false, width: 8, predict: masks}\n"
        "train: {image_size: 64, epochs: 15, lr: 1e-2}"
    )
    run = gitool.train(recipe, out=tmp_path / "run")
    dice = [float(row["dice"]) for row in read_csv(run.path / "predictions.csv") if row["dice"]]
    assert run.metrics["test"]["dice"]["value"] == pytest.approx(np.mean(dice), abs=1e-4)
    assert np.mean(dice) > 0.6
    model = gitool.load(run.path)
    frame = gitool.read_image(f"{run.info.data['root']}/images/0000.png")
    small, wide = model.predict([frame, frame.repeat(3, axis=1)]).masks
    assert reference.f1_score(small.repeat(3, axis=1).ravel(), wide.ravel()) > 0.9
