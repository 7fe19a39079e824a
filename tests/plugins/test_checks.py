"""Each rule has a deliberately broken component, which fails it for the reason planted."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import pytest
import torch
from pydantic import AfterValidator, Field
from torch import nn

import gitool
from gitool.nn import Network
from gitool.testing import CheckError, checks
from gitool.testing.suite import all_rules


def component(base, function=None, **members):
    """A subclass of `base` whose `build` returns `function`."""
    members = {"__doc__": "Broken.", "__module__": __name__, "use": "broken", "build": lambda _: function, **members}
    return type("Broken", (base,), members)


def dataset(samples, **members):
    def example(cls, folder):
        (folder / "a.png").touch()
        return {"path": folder}

    return component(
        gitool.Dataset,
        build=lambda self: gitool.Listing(self.path, samples(self.path)),
        __annotations__={"path": gitool.LocalPath},
        example=classmethod(example),
        **members,
    )


def model(forward):
    class Small(Network):
        def __init__(self, task):
            super().__init__()
            self.head, self.unsaved = nn.Linear(3, len(task.classes)), torch.rand(3)

        def forward(self, images):
            return {"logits": forward(self, images.amin((2, 3)))}

    return component(gitool.Model, build=lambda _, task: Small(task))


def explainer(values, target=None):
    return component(
        gitool.Explainer, lambda _, rgb, asked, seed: gitool.Explanation(values(rgb), target or asked, 0.5)
    )


def flips(mask, boxes):
    def flip(frame, rng):
        moved = frame.boxes[:, [2, 1, 0, 3, 4]] * [-1, 1, -1, 1, 1] + [64, 0, 64, 0, 0]
        return gitool.Frame(frame.image[:, ::-1], frame.mask[:, :: -1 if mask else 1], moved if boxes else frame.boxes)

    return component(gitool.ImageAugmentation, flip)


def counts_the_folder(training):
    return gitool.Balance(repeats=[0] * len(list(training.samples[0].path.parent.iterdir())))


def writes_a_cache(path):
    (path / "labels.cache").touch()
    return [gitool.Sample(path / "a.png")]


def thaws(predictor, rgb, target, seed):
    predictor.networks()[0].train()


def keeps_a_generator(self):
    rng = np.random.default_rng(0)
    return lambda rgb: rng.permutation(rgb)


def auc(evidence):
    from sklearn.metrics import roc_auc_score

    truth = [sample.label == "lesion" for sample in evidence.samples]
    return gitool.Evaluation({"auc": gitool.Estimate(roc_auc_score(truth, evidence.predictions.probabilities[:, 0]))})


Pixels, Doubled = gitool.PixelTransform, Annotated[int, AfterValidator(lambda number: 2 * number)]
BROKEN = [
    ("documented", "no docstring", component(Pixels, __doc__=None)),
    ("documented", "no description for gain", component(Pixels, __annotations__={"gain": int}, gain=1)),
    ("documented", "example", component(Pixels, __annotations__={"gain": int}, gain=Field(description="Needed."))),
    ("options-round-trip", "came back as", component(Pixels, __annotations__={"gain": Doubled}, gain=1)),
    ("repeatable", "another result", component(Pixels, lambda rgb: np.random.permutation(rgb))),
    ("repeatable", "called a second time", component(Pixels, build=keeps_a_generator)),
    ("repeatable", "must subclass", component(gitool.Transform)),
    (
        "repeatable",
        "images",
        component(gitool.BatchAugmentation, lambda batch, _: replace(batch, images=batch.images * torch.rand(1))),
    ),
    ("leaves-inputs-alone", "argument 0", component(Pixels, lambda rgb: np.invert(rgb, out=rgb))),
    ("leaves-inputs-alone", "images", component(gitool.BatchAugmentation, lambda batch, _: batch.images.mul_(0.5))),
    ("leaves-inputs-alone", "labels.cache", dataset(writes_a_cache)),
    ("leaves-inputs-alone", "training", component(gitool.Explainer, thaws)),
    ("leaves-inputs-alone", "probabilities", component(gitool.Evaluator, lambda e: e.predictions.probabilities.sort())),
    ("lists-samples", "is not such a file", dataset(lambda path: [gitool.Sample(Path("a.png"))])),
    ("lists-samples", "listed twice", dataset(lambda path: [gitool.Sample(path / "a.png")] * 2)),
    ("lists-samples", "lacks text", dataset(lambda path: [gitool.Sample(path / "a.png", label=0)])),
    (
        "lists-samples",
        "corners out of order",
        dataset(lambda path: [gitool.Sample(path / "a.png", boxes=(gitool.Box(30, 30, 10, 10, "polyp"),))]),
    ),
    ("recognises-only-itself", "not its data", dataset(list, recognises=classmethod(lambda _, path: path.is_dir()))),
    ("explains-missing-data", "raised nothing", dataset(lambda path: [gitool.Sample(p) for p in path.glob("*")])),
    ("keeps-its-shape", "float64", component(Pixels, lambda rgb: rgb / 255)),
    ("keeps-its-shape", "not uint8 (91, 123, 3)", component(Pixels, lambda rgb: rgb[..., :1])),
    ("keeps-its-shape", "ZeroDivisionError", component(Pixels, lambda rgb: rgb * np.uint8(255 // int(rgb.max())))),
    ("keeps-positions", "elsewhere", component(Pixels, lambda rgb: rgb[::-1])),
    ("same-on-batches", "other values", component(Pixels, np.copy, build_for_batches=lambda _: lambda x: x // 2)),
    ("same-on-batches", "meta", component(Pixels, np.copy, build_for_batches=lambda _: lambda x: x.cpu())),
    ("keeps-positions", "elsewhere", component(Pixels, lambda rgb: np.roll(rgb, 15, axis=0))),
    (
        "mapping-follows-pixels",
        "not where the mapping puts it",
        component(
            gitool.Geometry, lambda rgb: gitool.Framed(rgb[20:], gitool.Mapping.resize(rgb.shape, rgb[20:].shape))
        ),
    ),
    ("keeps-the-batch", "range", component(gitool.BatchAugmentation, lambda b, _: replace(b, images=b.images * 2))),
    ("keeps-the-batch", "NoneType", flips(mask=True, boxes=True)),
    ("truth-follows", "left its mask", flips(mask=False, boxes=True)),
    ("truth-follows", "left its box", flips(mask=True, boxes=False)),
    ("truth-follows", "lost", component(gitool.ImageAugmentation, lambda frame, _: gitool.Frame(frame.image))),
    ("gives-its-outputs", "shaped (5, 2)", model(lambda net, colours: net.head(colours)[:, :2])),
    ("learns", "50% of classes", model(lambda net, colours: net.head(colours * 0))),
    ("reloads", "changed on reloading", model(lambda net, colours: net.head(colours + net.unsaved))),
    ("reloads", "other frames in its batch", model(lambda net, colours: net.head(colours - colours.mean(0)))),
    ("map-fits-the-image", "(64, 64)", explainer(lambda rgb: np.zeros((64, 64)))),
    ("map-fits-the-image", "finite", explainer(lambda rgb: rgb[..., 0] * np.nan)),
    ("explains-the-target", "explained 'lesion'", explainer(lambda rgb: rgb[..., 0] / 255, target="lesion")),
    ("explains-the-target", "it gives 0.500", explainer(lambda rgb: rgb[..., 0] / 255)),
    ("can-be-reported", "not JSON", component(gitool.Evaluator, lambda _: gitool.Evaluation({"seen": {1, 2}}))),
    ("can-be-reported", "headline", component(gitool.Evaluator, lambda _: gitool.Evaluation({}, headline=["f1"]))),
    ("survives-one-class", "nan", component(gitool.Evaluator, auc)),
    ("extends-the-split", "18 is no sample's", component(gitool.Balancer, lambda _: gitool.Balance(repeats=[18]))),
    ("extends-the-split", "for 19 frames", component(gitool.Balancer, lambda _: gitool.Balance([0], (), np.ones(18)))),
    ("sees-only-training-data", "test frames were added", component(gitool.Balancer, counts_the_folder)),
    ("follows-a-resumed-run", "not a Tracking", component(gitool.Tracker, lambda _: None)),
]


def letterbox(rgb):
    side = max(rgb.shape)
    mapping = gitool.Mapping.crop(rgb.shape, (0, 0, side, side), (80, 80))
    return gitool.Framed(mapping.warp(rgb), mapping)


def noise(frame, rng):
    return replace(frame, image=(frame.image + rng.normal(0, 20, frame.image.shape)).clip(0, 255).astype(np.uint8))


def cutout(frame, rng):
    image, (top, left) = frame.image.copy(), rng.integers(0, 40, 2)
    image[top : top + 24, left : left + 24] = 0
    return replace(frame, image=image)


SOUND = {
    "blur": component(Pixels, lambda rgb: cv2.GaussianBlur(rgb, (0, 0), 4)),
    "equalise": component(Pixels, lambda rgb: cv2.merge([cv2.equalizeHist(plane) for plane in cv2.split(rgb)])),
    "stretch": component(Pixels, lambda rgb: cv2.normalize(rgb, None, 0, 255, cv2.NORM_MINMAX)),
    "edges": component(Pixels, lambda rgb: cv2.Canny(rgb, 80, 160)[..., None], channels=lambda _, incoming: 1),
    "letterbox": component(gitool.Geometry, letterbox),
    "contrast": component(gitool.BatchAugmentation, lambda b, _: replace(b, images=b.images - b.images.min())),
    "noise": component(gitool.ImageAugmentation, noise),
    "cutout": component(gitool.ImageAugmentation, cutout),
}


def task(knows=True, **members):
    """Whether a frame has a lesion, as a number."""
    sound = {
        "label": lambda _, sample: sample.label == "lesion",
        "loss": lambda _, ours, true: (ours - true).square()[:, 0],
    }
    handler = type("Handler", (gitool.LabelHandler,), sound | members)
    return component(
        gitool.TaskType,
        build=lambda _, context: handler(context),
        knows=lambda _, sample: knows,
        describe=lambda _, listing, spec: replace(spec, classes=("size",), exclusive=False),
    )


SOUND["regression"] = task()
BROKEN += [
    ("reads-its-truth", "none of its examples", task(knows=False)),
    ("can-be-learnt", "its loss went", task(loss=lambda _, ours, true: 0 * ours[:, 0] + 1)),
    ("predicts", "cells do not match", task(column_names=lambda _: [])),
    ("can-be-explained", "scored one frame", task(target=lambda *_: gitool.Target("values", lambda _: np.nan))),
]
COMMAND = "@gitool.hookimpl\ndef gitool_commands(app):\n    app.command('hello', help='Greets.')(lambda: None)"
BROKEN_PLUGINS = [
    ("loads", "No module named 'absent'", "import absent"),
    ("starts-quickly", "imports torch", f"import torch\n{COMMAND}"),
    ("commands-behave", "`gitool hello` does not take --json", COMMAND),
]


def assert_fails(target, name, finding):
    (check,) = (check for check in checks(target) if check.name == name)
    with pytest.raises(CheckError) as caught:
        check()
    assert finding in str(caught.value) and "\n  Fix: " in str(caught.value)


@pytest.mark.filterwarnings("ignore:Only one class")
@pytest.mark.parametrize(("name", "finding", "broken"), BROKEN, ids=[name for name, *_ in BROKEN])
def test_a_broken_component_fails(name, finding, broken):
    assert_fails(broken, name, finding)


@pytest.mark.parametrize(("name", "finding", "source"), BROKEN_PLUGINS, ids=[name for name, *_ in BROKEN_PLUGINS])
def test_a_broken_plugin_fails(plug, name, finding, source):
    plug("broken", source)
    assert_fails("gitool-broken", name, finding)


@pytest.mark.parametrize("name", SOUND)
def test_transforms_unlike_ours_raise_no_false_alarm(name):
    for check in checks(SOUND[name]):
        check()


def test_no_rule_lacks_a_broken_case():
    assert {name for name, *_ in [*BROKEN, *BROKEN_PLUGINS]} == {rule.name for rule in all_rules()}


def test_the_command_says_where_and_how_and_exits_with_1(plug, gitool_cli):
    source = '''
        class Crashes(gitool.PixelTransform):
            """Crashes."""
            use = "crashes"
            def build(self):
                return lambda rgb: rgb.colour
        gitool_transforms = gitool.hookimpl(lambda: [Crashes])
    '''
    plug("faulty", source)
    result = gitool_cli("plugins", "check", "crashes", "--json")
    problems = {case["check"]: case["problem"] for case in json.loads(result.stdout)["checks"]}
    assert result.exit_code == 1 and problems["documented"] is None
    assert "gitool_faulty.py, line 7" in problems["keeps-its-shape"]
    assert gitool_cli("plugins", "check", "gitool-core:flip").exit_code == 0
    unknown = gitool_cli("plugins", "check", "gitool-falty")
    assert unknown.exit_code == 2 and "Did you mean 'gitool-faulty'?" in unknown.stderr
