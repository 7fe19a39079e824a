"""Augmentations that make a frame from parts of frames. A finding is drawn in blue, which no tissue here has."""

import numpy as np
import pytest
import torch

import gitool
from gitool import Batch

SIDE, COUNT = 96, 16


def planted():
    """Every other frame has a square finding, with its mask and box."""
    rng, images = np.random.default_rng(0), torch.tensor([0.8, 0.4, 0.1]).view(1, 3, 1, 1).repeat(COUNT, 1, SIDE, SIDE)
    masks, boxes = torch.zeros(COUNT, 1, SIDE, SIDE), [torch.zeros(0, 5)] * COUNT
    for index in range(0, COUNT, 2):
        x, y = rng.integers(4, 60, 2)
        masks[index, 0, y : y + 30, x : x + 30] = images[index, 2, y : y + 30, x : x + 30] = 1
        boxes[index] = torch.tensor([[x, y, x + 30, y + 30, 0.0]])
    return Batch(images, masks.amax((1, 2, 3)).long(), torch.ones(COUNT), masks, torch.ones(COUNT, dtype=bool), boxes)


def augmented(seed=0, **spec):
    return gitool.Augmentation.model_validate(spec).build()(planted(), np.random.default_rng(seed))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "spec",
    [
        {"use": "crop", "chance": 1},
        {"use": "paste", "chance": 1},
        {"use": "mosaic", "chance": 1},
        {"use": "flip", "diagonal": 1},
    ],
    ids=lambda spec: spec["use"],
)
def test_masks_boxes_and_labels_follow_the_pixels(spec, seed):
    batch = augmented(seed, **spec)
    blue, marked = batch.images[:, 2] > 0.55, batch.masks[:, 0] > 0.5
    assert not torch.equal(marked, planted().masks[:, 0] > 0.5)
    assert (blue & marked).sum() / (blue | marked).sum() > 0.93
    boxed = torch.zeros_like(marked)
    for own, boxes in zip(boxed, batch.boxes, strict=True):
        for x0, y0, x1, y1 in boxes[:, :4].round().long():
            own[y0:y1, x0:x1] = True
    assert (boxed & marked).sum() / (boxed | marked).sum() > 0.88
    known = batch.labels >= 0
    assert torch.equal(batch.labels[known], marked.any(2).any(1)[known].long())


def test_crop_makes_normal_frames_from_frames_with_findings():
    batch = augmented(use="crop", chance=1, empty=1)
    emptied = batch.labels == -1
    assert emptied[::2].sum() >= 6 and not emptied[1::2].any()  # a central finding may leave no room
    assert not batch.masks[emptied].gt(0.5).any() and batch.images[emptied, 2].max() < 0.55


def test_paste_gives_healthy_frames_findings_and_decoys_give_none():
    assert augmented(use="paste", chance=1, decoys=0).labels.all()
    decoyed = augmented(use="paste", chance=1, decoys=1)
    assert torch.equal(decoyed.masks, planted().masks) and torch.equal(decoyed.labels, planted().labels)


def test_transplants_can_be_smaller_than_their_donors():
    areas = augmented(use="transplant", chance=1, smallest=0.3).masks[1::2].sum((1, 2, 3))
    assert 60 < areas.min() < 450 and areas.max() == pytest.approx(900, abs=1)
