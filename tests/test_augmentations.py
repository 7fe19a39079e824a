from dataclasses import replace

import numpy as np
import pytest
import torch

from gitool import Augmentation, Balancer, Batch, TrainingSet


def discs():
    y, x = np.mgrid[:64, :64] + 0.5
    mask = torch.tensor(((x - 22) / 10) ** 2 + ((y - 36) / 5) ** 2 < 1).float().expand(16, 1, 64, 64)
    boxes = [torch.tensor([[12.0, 31, 32, 41, 0]])] * 16
    return Batch(mask.repeat(1, 3, 1, 1), torch.zeros(16), torch.ones(16), mask, torch.ones(16, dtype=bool), boxes)


@pytest.mark.parametrize("name", ["flip", "rotate", "zoom"])
def test_masks_and_boxes_follow_the_picture(name):
    moved = Augmentation.model_validate(name).build()(discs(), np.random.default_rng(0))
    assert not torch.allclose(moved.images, discs().images, atol=0.1)
    assert torch.allclose(moved.images[:, :1], moved.masks, atol=1e-4)
    for mask, boxes in zip(moved.masks[:, 0], moved.boxes, strict=True):
        points = torch.nonzero(mask > 0.5).flip(1)
        assert torch.allclose(boxes[0, :4], torch.cat([points.amin(0), points.amax(0) + 1]).float(), atol=1.2)


def test_colour_leaves_black_alone():
    changed = Augmentation.model_validate("colour").build()(discs(), np.random.default_rng(0)).images
    assert changed[discs().images == 0].max() < 0.5 / 255 and changed[discs().images == 1].std() > 0.01


def test_balancers_even_out_the_classes():
    labels = np.array([0] * 9 + [1] * 2)
    training = TrainingSet([], ("a", "b"), labels, None, None, np.random.default_rng(0), None)
    weights = Balancer.model_validate("class-weights").build()(training).weights
    assert weights[[0, -1]] == pytest.approx([11 / 18, 11 / 4])
    assert sorted(np.bincount(Balancer.model_validate("oversample").build()(training).repeats)[9:]) == [3, 4]


def test_a_transplant_stains_healthy_frames_and_relabels_them():
    masks = discs().masks * (torch.arange(16) < 4).view(-1, 1, 1, 1)
    tissue, blood = (torch.tensor(colour).view(1, 3, 1, 1) for colour in ([0.8, 0.6, 0.5], [0.8, 0.15, 0.1]))
    known, labels = torch.arange(16) < 15, (torch.arange(16) < 4).long()
    before = Batch(masks * blood + (1 - masks) * tissue, labels, torch.ones(16), masks, known)
    transplant = Augmentation.model_validate({"use": "transplant", "chance": 1}).build()
    after = transplant(before, np.random.default_rng(0))
    assert after.labels.tolist() == [1] * 15 + [0] and torch.equal(after.masks[:15], masks[:1].expand(15, -1, -1, -1))
    assert torch.equal(after.images[[0, 15]], before.images[[0, 15]])
    assert torch.equal(after.images[..., :20, :], before.images[..., :20, :])
    red, green, _ = after.images[4:15, :, 36, 22].T
    assert (green / red < 0.4).all() and before.labels.sum() == 4


@pytest.mark.parametrize("name", ["device", "lookalikes"])
def test_tissue_changes_and_black_stays_black(name):
    changed = Augmentation.model_validate(name).build()(discs(), np.random.default_rng(0)).images
    assert changed[..., :20, :].max() == 0 and not torch.allclose(changed, discs().images, atol=0.05)


def test_bile_yellows_tissue_and_spares_a_finding():
    before = replace(discs(), images=torch.full((16, 3, 64, 64), 0.5))
    bile = Augmentation.model_validate({"use": "lookalikes", "shading": 0, "redness": 0, "bile": 1}).build()
    after = bile(before, np.random.default_rng(0))
    _, green, blue = after.images.unbind(1)
    assert (after.images[:, :, 36, 22] == 0.5).all() and torch.equal(after.labels, before.labels)
    assert (blue <= green).all() and (blue < 0.7 * green).any()
