"""Video frames that barely differ take a neighbour's answer, and one that shows anything new never does."""

import cv2
import numpy as np
import pytest

import gitool
from gitool.data.video import write_video
from gitool.files import read_csv
from gitool.inference.skipping import stand_ins
from gitool.workflows.predict import journal
from gitool.workflows.predict.files import PredictionFiles

RELIEF = cv2.resize(np.random.default_rng(0).normal(0, 20, (12, 16)), (320, 224), interpolation=cv2.INTER_CUBIC)
WALL = (np.array([180, 110, 90]) + RELIEF[..., None]).clip(0, 255).astype(np.uint8)


def pan(step):
    return [np.array(WALL[:, step * n : step * n + 224]) for n in range(8)]


def run(frames, settled):
    judged = []
    sources = stand_ins(frames, judged.append, settled)
    assert sorted(judged) == sorted(set(sources))
    return sources


def test_repeats_take_the_answer_of_the_first_however_unsure():
    frames = [frame for frame in pan(8)[:4] for _ in range(2)]
    assert run(frames, lambda a, b: False) == [0, 0, 2, 2, 4, 4, 6, 6]


def test_a_slow_pan_is_skipped_only_between_sure_answers():
    assert run(pan(2), lambda a, b: True) == [0, 0, 0, 0, 7, 7, 7, 7]
    assert run(pan(2), lambda a, b: False) == list(range(8))
    assert run(pan(2), lambda a, b: b < 5) == [0, 0, 0, 4, 4, 5, 6, 7]


@pytest.mark.parametrize("step", [0, 2])
@pytest.mark.parametrize("index", range(8))
def test_a_small_spot_in_a_single_frame_is_always_judged(step, index):
    frames = pan(step)
    cv2.circle(frames[index], (101, 90), 3, (170, 30, 30), -1)  # under a thousandth of the frame
    assert run(frames, lambda a, b: True)[index] == index


def test_an_operating_point_makes_a_model_less_sure():
    def handler(**calibration):
        context = gitool.TaskContext(gitool.Task(("blood", "normal"), 64), calibrations=[calibration])
        return gitool.TaskType.model_validate("classification").build(context)

    answer = gitool.Predictions(("blood", "normal"), np.array([[0.001, 0.999]]))
    assert handler().is_sure(answer) and not handler(target="blood", threshold=0.004).is_sure(answer)


def test_predict_counts_what_it_skips_and_resumes_to_the_same_rows(tiny_run, tmp_path, monkeypatch):
    rows = read_csv(tiny_run.path / "predictions.csv")[:10]
    with write_video(video := tmp_path / "slow.mp4") as write:
        for row in rows:
            for _ in range(6):
                write(cv2.resize(gitool.read_image(f"{tiny_run.info.data['root']}/{row['path']}"), (256, 256)), None)

    def predict(name, **options):
        return gitool.predict([video], runs=[tiny_run.path], out=tmp_path / name, explained=0, **options)

    quick, every = predict("quick.csv"), predict("every.csv", every_frame=True)
    assert quick.skipped > 30 and not every.skipped
    assert [row["predicted"] for row in read_csv(quick.out)] == [row["predicted"] for row in read_csv(every.out)]
    assert len({row["p_lesion"] for row in read_csv(quick.out)}) < 30

    original = PredictionFiles.rows

    def interrupted(self, item):
        if item.place[1] == 27:
            raise KeyboardInterrupt
        return original(self, item)

    with monkeypatch.context() as patch:
        patch.setattr(journal, "INTERVAL", 0)
        patch.setattr(PredictionFiles, "rows", interrupted)
        with pytest.raises(KeyboardInterrupt):
            predict("again.csv")
    assert predict("again.csv").out.read_text() == quick.out.read_text()
