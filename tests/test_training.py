import errno
import json
import os
import shutil
import subprocess
import sys
import threading
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.metrics import balanced_accuracy_score

import gitool
from gitool.files import read_csv
from gitool.inference import graph
from gitool.inference.preprocess import Preprocess
from gitool.tasks.segmentation.handler import SegmentationHandler
from gitool.training import batches, calibration, trainer
from gitool.training.batches import FrameSet
from gitool.training.prefetch import prefetched


def probabilities(rows):
    return np.array([[float(row["p_lesion"]), float(row["p_normal"])] for row in rows])


def frames_of(run):
    return [Path(run.info.data["root"], row["path"]) for row in read_csv(run.path / "predictions.csv")]


def weights(folder):
    return (folder / "model.safetensors").read_bytes()


def test_a_run_learns_and_holds_what_it_promises(tiny_run):
    rows, score = read_csv(tiny_run.path / "predictions.csv"), tiny_run.metrics["test"]["balanced_accuracy"]
    assert list(rows[0]) == ["path", "label", "predicted", "p_lesion", "p_normal", "group", "source"]
    assert score["value"] == pytest.approx(
        balanced_accuracy_score([r["label"] for r in rows], [r["predicted"] for r in rows])
    )
    assert score["low"] <= score["value"] <= score["high"] and score["value"] >= 0.8
    split = read_csv(tiny_run.path / "split.csv")
    assert [row["path"] for row in rows] == [row["path"] for row in split if row["split"] == "test"]
    assert len({row["group"] for row in split}) == len({(row["group"], row["split"]) for row in split})
    page = (tiny_run.path / "report.html").read_text()
    assert "synthetic" in page and 'src="http' not in page and (tiny_run.path / "figures/confusion-matrix.pdf").exists()
    assert not list(tiny_run.path.glob("checkpoint*")) and not list(tiny_run.path.glob(".*"))


def test_onnx_torch_eval_and_train_give_the_same_probabilities(tiny_run, tmp_path):
    reported, model = probabilities(read_csv(tiny_run.path / "predictions.csv")), gitool.load(tiny_run.path)
    assert tiny_run.info.engine == "onnx"
    assert (model.predict([gitool.read_image(path) for path in frames_of(tiny_run)]).probabilities == reported).all()
    with torch.no_grad():
        logits = model.networks()[0](model.tensor(np.stack([model.frame(p).image for p in frames_of(tiny_run)])))[
            "logits"
        ]
    assert (logits / tiny_run.info.calibration.temperature).softmax(1).numpy() == pytest.approx(reported, abs=1e-4)
    gitool.evaluate(tiny_run.path, out=tmp_path / "again")
    assert (tmp_path / "again/predictions.csv").read_bytes() == (tiny_run.path / "predictions.csv").read_bytes()
    assert json.loads((tmp_path / "again/metrics.json").read_text())["test"] == tiny_run.metrics["test"]


def test_an_interrupted_run_of_the_saved_recipe_resumes_to_the_same_weights(tiny_run, tmp_path, monkeypatch):
    original, tested = FrameSet._read, set(frames_of(tiny_run))
    seen = []

    def batch(self, positions, rng=None):
        seen.extend(self.store.samples[i].path for i in self._rows[positions])
        if 300 < len(seen) < 320:
            seen.extend(seen[:20])
            raise KeyboardInterrupt
        return original(self, positions, rng)

    monkeypatch.setattr(FrameSet, "_read", batch)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        gitool.train(tiny_run.path / "recipe.yaml")
    assert gitool.Run.open("runs/tiny").info.status == "interrupted"
    with pytest.raises(gitool.InputError, match="its seed differs"):
        gitool.train(tiny_run.path / "recipe.yaml", "seed=1", resume=True)
    resumed = gitool.train(tiny_run.path / "recipe.yaml", resume=True)
    assert resumed.path == Path("runs/tiny") and weights(resumed.path) == weights(tiny_run.path)
    assert (resumed.path / "history.csv").read_bytes() == (tiny_run.path / "history.csv").read_bytes()
    assert not tested & set(seen)


def test_nothing_is_overwritten_or_written_into_the_data(tiny_recipe, tiny_run, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    inside = frames_of(tiny_run)[0].parent / "run"
    for out, cause in [(tiny_run.path, "never overwritten"), (tmp_path, "not an empty"), (inside, "inside your data")]:
        with pytest.raises(gitool.InputError, match=cause):
            gitool.train(tiny_recipe, out=out)


def test_a_diverging_loss_and_a_full_disk_are_clear_failures(gitool_cli, tiny_recipe, monkeypatch):
    done = gitool_cli("train", tiny_recipe, "train.lr=1e30", "train.optimizer=sgd", "--out", "nan")
    assert done.exit_code == 1 and "Lower train.lr" in done.stderr and gitool.Run.open("nan").info.status == "failed"

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(trainer, "save_state", full)
    done = gitool_cli("train", tiny_recipe, "--json")
    assert done.exit_code == 1 and "disk is full" in json.loads(done.stdout)["error"]


def test_every_unreadable_file_is_listed_before_training(gitool_cli, tiny_run, tmp_path):
    for name in "ab":
        shutil.copytree(frames_of(tiny_run)[0].parent, tmp_path / "frames" / name)
        (tmp_path / "frames" / name / f"broken-{name}.png").write_bytes(b"")
    (tmp_path / "r.yaml").write_text("data: frames\nmodel: cnn")
    done = gitool_cli("train", "r.yaml")
    assert done.exit_code == 2 and "broken-a.png" in done.stderr and "broken-b.png" in done.stderr
    assert not Path("runs").exists()


def test_folds_pool_their_test_frames_and_predict_with_their_mean(tiny_recipe, tmp_path):
    overrides = ["split.hold_out=source", "model=logistic", "operating_point={target: lesion, sensitivity: 1}"]
    run = gitool.train(tiny_recipe, *overrides, "report=shareable", "train.epochs=1", out=tmp_path / "run")
    rows = read_csv(run.path / "predictions.csv")
    assert rows == [row for fold in run.folds for row in read_csv(fold.path / "predictions.csv")] and len(rows) == 96
    assert list(run.metrics["test"]["by_source"]) == run.info.folds == ["site-a", "site-b", "site-c"]
    paths = frames_of(run)[:5]
    mean = np.mean([gitool.load(fold.path).predict(paths).probabilities for fold in run.folds], axis=0)
    assert gitool.load(run.path).predict(paths).probabilities == pytest.approx(mean)
    for fold in run.folds:
        assert fold.metrics["val"]["per_class"]["lesion"]["recall"]["value"] == 1
        for row in read_csv(fold.path / "predictions.csv"):
            assert (row["predicted"] == "lesion") == (float(row["p_lesion"]) >= fold.info.calibration.threshold)
    frames = frames_of(run)[:40]
    calls = np.array([gitool.load(fold.path).predict(frames).predicted for fold in run.folds]) == "lesion"
    together = gitool.predict(frames, runs=[fold.path for fold in run.folds], out=tmp_path / "together.csv")
    votes = np.where(calls.sum(axis=0) >= 2, "lesion", "normal").tolist()
    assert gitool.load(run.path).predict(frames).predicted == [r["predicted"] for r in read_csv(together.out)] == votes
    page = (run.path / "report.html").read_text()
    assert "not a measure of the vote" in page and run.metrics["operating_point"]["threshold"] is None
    assert not any(secret in page for secret in ("image/jpeg", ".png", str(tmp_path), run.info.data["root"]))
    gitool.evaluate(run.path, out=tmp_path / "again")
    assert read_csv(tmp_path / "again/predictions.csv") == rows


def test_an_ensemble_that_cannot_be_exported_runs_in_torch(tiny_recipe, tmp_path, monkeypatch):
    monkeypatch.setattr(graph.torch.onnx, "export", None)
    model = "model={use: ensemble, members: [{use: cnn, width: 4}, logistic]}"
    run = gitool.train(
        tiny_recipe, model, "train.epochs=1", "train.averaging=0.9", "transforms=grayscale", out=tmp_path / "r"
    )
    loaded = gitool.load(run.path)
    assert run.info.engine == "torch" and not (run.path / "model.onnx").exists()
    assert loaded.predict(frames_of(run)).probabilities == pytest.approx(
        probabilities(read_csv(run.path / "predictions.csv"))
    )
    with torch.no_grad():
        outputs = loaded.networks()[0](torch.rand(2, 3, 32, 32))
    members = torch.stack([member["logits"].softmax(1) for member in outputs["members"]])
    assert torch.allclose(outputs["logits"].softmax(1), members.mean(0), atol=1e-6)


def test_local_timm_weights_are_used_and_frozen_blocks_stay_put(tiny_recipe, tmp_path):
    import timm
    from safetensors.torch import load_file, save_file

    start = timm.create_model("test_resnet").state_dict()
    save_file(start, tmp_path / "start.safetensors")
    model = f"model={{use: timm, name: test_resnet, weights: '{tmp_path / 'start.safetensors'}'}}"
    run = gitool.train(tiny_recipe, model, "train.epochs=1", "split.val=0", out=tmp_path / "run")
    (tmp_path / "start.safetensors").unlink()
    kept = {
        name: torch.equal(tensor, start[name[9:]])
        for name, tensor in load_file(run.path / "model.safetensors").items()
        if name.startswith("backbone.")
    }
    assert kept["backbone.conv1.0.weight"] and not kept["backbone.layer4.0.conv1.weight"]
    assert [row["epoch"] for row in read_csv(run.path / "history.csv")] == ["0", "1"]
    assert len(gitool.load(run.path).networks()) == 1


def test_a_failed_download_never_falls_back_to_random_weights(monkeypatch):
    import timm

    def offline(*_, **__):
        raise OSError("no network")

    monkeypatch.setattr(timm.models._builder, "load_pretrained", offline)
    with pytest.raises(gitool.GitoolError, match="could not be had"):
        gitool.Model.model_validate({"use": "timm", "name": "test_resnet"}).build(gitool.Task(("a", "b"), 32))


def test_an_epoch_can_draw_a_few_frames_from_each_patient_and_others_next_time():
    samples = [
        gitool.Sample(Path(f"{n}.png"), "rare" if n == 0 else "usual", group=f"p{n // 20}" if n < 40 else None)
        for n in range(45)
    ]
    store = SimpleNamespace(samples=samples, tasks=[], preprocess=Preprocess(()))
    frames = FrameSet(store, np.arange(45), torch.device("cpu"))
    first, second = (frames.epoch(np.random.default_rng(seed), 3) for seed in (0, 1))
    assert np.bincount(first // 20).tolist() == [4, 3, 5] and 0 in first
    assert set(first) != set(second)
    assert frames.weights[0] / frames.weights[second].sum() == pytest.approx(1 / 45)


def test_the_head_takes_a_bounded_draw_of_a_large_class_and_the_epochs_take_all():
    samples = [gitool.Sample(Path(f"{n}.png"), "rare" if n < 2 else "usual") for n in range(50)]
    frames = FrameSet(
        SimpleNamespace(samples=samples, tasks=[], preprocess=Preprocess(())), np.arange(50), torch.device("cpu")
    )
    drawn = frames.subset(None, in_class=6)
    assert len(drawn) == 8 and drawn[:2].tolist() == [0, 1]
    assert frames.weights[:2].sum() / frames.weights[drawn].sum() == pytest.approx(2 / 50)
    assert len(frames.epoch(np.random.default_rng(0))) == 50 and (frames.weights == 1).all()


def test_masks_too_many_to_hold_give_the_same_scores(tiny_recipe, tmp_path, monkeypatch):
    model = "model={use: unet, encoder: test_resnet, pretrained: false}"
    settings = model, "train.epochs=2", "train.image_size=32", "report=none"
    whole = gitool.train(tiny_recipe, *settings, out=tmp_path / "whole")
    held = []
    monkeypatch.setattr(calibration, "OUTPUT_BYTES", 3 * 4 * 32**2)
    monkeypatch.setattr(SegmentationHandler, "calibrate", lambda _, found: held.append(len(found.outputs)) or {})
    part = gitool.train(tiny_recipe, *settings, out=tmp_path / "part")
    assert held == [3] and part.info.calibration.temperature == pytest.approx(whole.info.calibration.temperature, 1e-3)
    for side in ("val", "test"):
        for metric in ("dice", "balanced_accuracy"):
            assert part.metrics[side][metric] == whole.metrics[side][metric]


def test_two_processes_make_one_run(tiny_recipe, tiny_run, tmp_path):
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    command += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", "-m", "gitool", "train", tiny_recipe, "--json"]
    loopback = {**os.environ, "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    done = subprocess.run(command, cwd=tmp_path, env=loopback, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert [path.name for path in (tmp_path / "runs").iterdir()] == ["tiny"]
    assert json.loads(done.stdout)["test"]["balanced_accuracy"]["value"] >= 0.8
    assert frames_of(gitool.Run.open(tmp_path / "runs/tiny")) == frames_of(tiny_run)


@pytest.mark.parametrize("model", ["model.use=cnn", "model={use: unet, encoder: test_resnet, pretrained: false}"])
def test_frames_that_do_not_fit_in_the_cache_train_to_the_same_weights(tiny_recipe, tmp_path, monkeypatch, model):
    settings = model, "train.epochs=2", "transforms=[field-of-view]", "report=none"
    whole = gitool.train(tiny_recipe, *settings, out=tmp_path / "whole")
    monkeypatch.setenv("GITOOL_CACHE", str(tmp_path / "cache"))
    part = gitool.train(tiny_recipe, *settings, "train.cache_gb=0.0002", out=tmp_path / "part")
    assert weights(part.path) == weights(whole.path)
    assert 0 < sum(file.stat().st_size for file in (tmp_path / "cache/frames").iterdir()) <= 0.0002 * 2**30


@pytest.mark.parametrize("augment", ["augment=[]", "augment=[flip, colour]"])
def test_pixel_transforms_on_the_device_train_to_the_same_weights(tiny_recipe, tmp_path, monkeypatch, augment):
    settings = "train.epochs=1", "transforms=[grayscale]", augment, "report=none"
    by_cpu = gitool.train(tiny_recipe, *settings, out=tmp_path / "by-cpu")
    on_device = batches.on_device
    monkeypatch.setattr(batches, "on_device", lambda transforms, _: on_device(transforms, torch.device("cuda")))
    monkeypatch.delattr(batches, "network_input")
    assert weights(gitool.train(tiny_recipe, *settings, out=tmp_path / "on-device").path) == weights(by_cpu.path)


def test_a_gpus_batches_are_made_ahead_in_order_and_on_their_own_stream(monkeypatch):
    """CUDA's streams are stood in for, so this checks the order of the calls and not the device."""
    calls, threads = [], set()
    stream = SimpleNamespace(synchronize=lambda: calls.append("waited"))
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: None)
    monkeypatch.setattr(torch.cuda, "Stream", lambda device: stream)
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)

    def make(number):
        calls.append(number)
        threads.add(threading.get_ident())
        return gitool.Batch(torch.zeros(1), torch.tensor([number]), torch.ones(1))

    assert [int(batch.labels) for batch in prefetched(make, range(5), torch.device("cuda"))] == list(range(5))
    assert calls == [call for number in range(5) for call in (number, "waited")]
    assert len(threads) == 1 and threading.get_ident() not in threads
