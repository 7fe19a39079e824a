"""`gitool predict` against a tuned OpenVINO loop in bfloat16 on the same graph: whole commands, from files to a CSV.

python benchmarks/engine.py RUN...

Each run is a classifier or a segmenter with no transforms. Both sides write a segmenter's masks. gitool also flags
frames, and draws an overlay of each still.
"""

import os
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from common import data, side_by_side
from predict import python

from gitool.data.finding_rule import DEFAULT_GAP
from gitool.data.video import read_video, write_video
from gitool.files import read_csv

OPENVINO_SCRIPT = """
import csv, json, sys
from pathlib import Path
sys.modules["openvino.tools.ovc"] = None  # no telemetry
import av, cv2, numpy as np, openvino

run, given = map(Path, sys.argv[1:])
info, rows = json.loads((run / "run.json").read_text()), {}
size, settings = info["preprocessing"]["image_size"], {"PERFORMANCE_HINT": "THROUGHPUT", "CACHE_DIR": "compiled"}
model = openvino.Core().compile_model(run / "model.onnx", "CPU", {"INFERENCE_PRECISION_HINT": "bf16", **settings})
Path("masks").mkdir(exist_ok=True)
cv2.setNumThreads(1)

def done(request, frame):
    index, shape = frame
    if "masks" not in info["outputs"]:
        rows[index] = info["classes"][request.get_tensor("logits").data.argmax()]
        return
    logits = request.get_tensor("masks").data[0, 0]
    mask = cv2.resize(logits, shape[1::-1]) > 0
    rows[index] = info["mask_classes"][0] if mask.any() else "none"
    if mask.any() or given.is_dir():
        cv2.imwrite(f"masks/{index}.png", mask.view(np.uint8) * 255)

queue = openvino.AsyncInferQueue(model)
queue.set_callback(done)
if given.is_dir():
    frames = (cv2.imread(str(path), cv2.IMREAD_COLOR_RGB) for path in sorted(given.glob("*.jpg")))
else:
    frames = (frame.to_ndarray(format="rgb24") for frame in av.open(str(given)).decode(video=0))
for index, rgb in enumerate(frames):
    queue.start_async([cv2.resize(rgb, (size, size), interpolation=cv2.INTER_AREA)[None]], (index, rgb.shape))
queue.wait_all()
with open("theirs.csv", "w") as file:
    csv.writer(file).writerows([("frame", "predicted"), *sorted(rows.items())])
"""


def stretches(table: str) -> set[tuple[str, int, int]]:
    """Each class's stretches of frames, merged as findings are."""
    predicted, found = np.array([row["predicted"] for row in read_csv(Path(table))]), set()
    for name in set(predicted.tolist()) - {"none", "non-bleeding"}:
        frames = np.flatnonzero(predicted == name)
        parts = np.split(frames, np.flatnonzero(np.diff(frames) > DEFAULT_GAP + 1) + 1)
        found |= {(name, part[0], part[-1]) for part in parts}
    return found


def against_openvino(run: Path, given: Path, title: str) -> None:
    ours = partial(python, "-m", "gitool", "predict", "--run", run, "--out", "ours.csv", "--no-findings")
    theirs = partial(python, "-c", OPENVINO_SCRIPT, run)
    ours(Path("first"))  # each side compiles the graph once, and keeps it
    theirs(Path("first"))
    said: list[str] = []
    repeats = 1 if (run / "model.onnx").stat().st_size > 5e7 else 3
    side_by_side(f"{run.name}, {title}", lambda: said.append(ours(given)), partial(theirs, given), repeats)
    if given.is_file():
        mine, other = stretches("ours.csv"), stretches("theirs.csv")
        print(f"  {len(mine)} findings against {len(other)}, of which {len(mine & other)} have the same ends.")
        print("".join(f"  {line}\n" for line in said[-1].splitlines() if "barely differ" in line), end="", flush=True)


def main(runs: list[Path]) -> None:
    video, stills = data("colonoscopy.mp4"), data("WCEBleedGen") / "bleeding" / "Images"
    with TemporaryDirectory() as scratch:
        os.chdir(scratch)
        Path("first").mkdir()
        Path("first/0.jpg").write_bytes(min(stills.glob("*.jpg")).read_bytes())
        with write_video(doubled := Path("doubled.mp4")) as write:
            for rgb in (rgb for index, _, rgb in read_video(video) if index < 900 for _ in range(2)):
                write(rgb, None)
        for run in runs:
            against_openvino(run, video, "video")
            against_openvino(run, doubled, "video with each frame twice")
            against_openvino(run, stills, "952 stills")


if __name__ == "__main__":
    main([Path(name).resolve() for name in sys.argv[1:]])
