"""The run folder, and what its run.json holds."""

from __future__ import annotations

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from gitool.contracts import Output, Task
from gitool.errors import InputError
from gitool.files import digest, read_csv, write_json
from gitool.inference import migrations
from gitool.report import notebook

if TYPE_CHECKING:
    from pandas import DataFrame

#: Raise this with any change that an older release would misread, and migrate the older format in `Run.open`.
FORMAT = 2

RUNS = Path("runs")


WEIGHTS, GRAPH, FLAGS, TEST_FRAMES = "model.safetensors", "model.onnx", "flags.safetensors", "test-frames.jsonl.gz"

IMPORTED = "This model was imported. Its training data is unknown, so overlap with these frames was not checked."


class Calibration(BaseModel):
    """What was fitted on validation data. Each task adds its own keys."""

    model_config = ConfigDict(extra="allow")

    temperature: float = 1.0
    box_threshold: float = 0.25
    #: The operating point: `target` is predicted once its probability reaches `threshold`.
    target: str | None = None
    threshold: float = 0.5


class Preprocessing(BaseModel):
    image_size: int
    channels: int
    #: As in a recipe, with paths relative to the run.
    transforms: list[dict[str, Any]]


class RunInfo(BaseModel):
    format: int = FORMAT
    status: Literal["running", "interrupted", "failed", "finished"] = "running"
    name: str
    #: When it began and ended, in ISO 8601.
    started: str
    finished: str = ""
    classes: tuple[str, ...]
    box_classes: tuple[str, ...]
    #: The classes that hold no finding. None stands for those whose names say so.
    normal: tuple[str, ...] | None = None
    #: Whether the data had masks.
    masks: bool
    mask_classes: tuple[str, ...] = ()
    #: Whether a frame has exactly one of `classes`.
    exclusive: bool = True
    outputs: list[Output]
    #: The task of each output, as in a recipe, the leading one first. Format 1 has the usual ones, and names none.
    tasks: list[dict[str, Any]] = []
    preprocessing: Preprocessing
    model: dict[str, Any]
    calibration: Calibration = Calibration()
    #: What runs the network on a CPU.
    engine: Literal["onnx", "torch"] = "torch"
    #: That of the graph.
    precision: Literal["full", "int8"] = "full"
    #: Whether a fit was calibrated and scored with its graph run in bfloat16, which it then is wherever it can be.
    bfloat16: bool = False
    #: The names of the fits under folds/, in order.
    folds: list[str] = []
    #: Names and versions: of the plugins that prediction needs, of all the recipe's, and of the libraries.
    requires: dict[str, str]
    plugins: dict[str, str] = {}
    packages: dict[str, str]
    #: The data's `fingerprint`, `root` and number of `frames`, and under `files` a hash of their names and dates.
    data: dict[str, Any]
    synthetic: bool
    leaky: bool
    cautions: list[str]
    #: `seconds`, `epochs`, `best_epoch`, `parameters` and `device`.
    training: dict[str, Any] = {}
    #: For a model that was trained elsewhere, the name of its file.
    imported: str = ""
    #: The SHA-256 of each file that later commands read. Format 1 has none.
    checksums: dict[str, str] = {}

    def task(self, fresh: bool = False) -> Task:
        size, channels = self.preprocessing.image_size, self.preprocessing.channels
        return Task(
            self.classes,
            size,
            channels,
            self.box_classes,
            self.masks,
            fresh,
            self.mask_classes,
            self.exclusive,
            self.normal,
        )


@dataclass(frozen=True)
class Run:
    """A run folder, or an exported bundle."""

    path: Path
    info: RunInfo

    @classmethod
    def open(cls, path: Path | str) -> Run:
        file = Path(path) / "run.json"
        if not file.is_file():
            raise InputError(f"{path} is not a run: it has no run.json. Give a folder that train or export wrote.")
        try:
            raw = json.loads(file.read_bytes())
            if raw["format"] > FORMAT:
                raise InputError(f"{file} has format {raw['format']}, from a newer gitool. Upgrade gitool-core.")
            return cls(Path(path), RunInfo.model_validate(raw))
        except (ValueError, ValidationError, KeyError, TypeError):
            raise InputError(f"{file} is damaged. Copy it again from where it was made.") from None

    def save(self, **changes: Any) -> Run:
        run = Run(self.path, RunInfo.model_validate(dict(self.info) | changes))
        write_json(self.path / "run.json", run.info.model_dump())
        return run

    def seal(self, *names: str, **changes: Any) -> Run:
        """Save, with the checksums of those of the named files that exist."""
        checksums = {name: digest(self.path / name) for name in names if (self.path / name).is_file()}
        return self.save(checksums=self.info.checksums | checksums, **changes)

    def file(self, name: str) -> Path:
        """One of the run's files, once it is known to be what was written."""
        path, written = self.path / name, self.info.checksums.get(name)
        if not path.is_file():
            raise InputError(f"{path} is missing. Copy it again from where it was made.")
        if written and digest(path) != written:
            raise InputError(f"{path} is damaged, or was changed after it was written. Copy it again, or train afresh.")
        return path

    def copy_to(self, folder: Path, *names: str, **changes: Any) -> Run:
        """A new run of today's format, with this one's assets and those of the named files that it has."""
        assets = [file.relative_to(self.path).as_posix() for file in self.path.glob("assets/*")]
        files = [name for name in (*names, *assets) if self.has(name)]
        for name in files:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self.file(name), folder / name)
        return Run(folder, self.info.model_copy(update={"checksums": {}})).seal(*files, format=FORMAT, **changes)

    def has(self, name: str) -> bool:
        """Whether the run was written with this file, which `file` then insists on."""
        return name in self.info.checksums or (self.path / name).exists()

    def rows(self, name: str) -> list[dict[str, str]]:
        """The rows of one of the run's CSV files."""
        rows = read_csv(self.file(name))
        if name not in self.info.checksums and not migrations.is_complete(self, name, rows):
            raise InputError(f"{self.path / name} has lost rows. Copy it again from where it was made.")
        return rows

    def finished(self) -> Run:
        """This run, or an error if its training did not end."""
        if self.info.status != "finished":
            raise InputError(
                f"{self.path} is {self.info.status}, not finished. Go on with: gitool train RECIPE --resume"
            )
        return self

    @property
    def folds(self) -> list[Run]:
        return [Run.open(self.path / "folds" / str(number)) for number in range(len(self.info.folds))]

    @property
    def metrics(self) -> dict[str, Any]:
        try:
            metrics = json.loads(self.file("metrics.json").read_bytes())
        except ValueError:
            raise InputError(
                f"{self.path / 'metrics.json'} is damaged. Copy it again from where it was made."
            ) from None
        return migrations.metrics(metrics, self.info.classes) if "primary" not in metrics else metrics

    @property
    def scores(self) -> DataFrame:
        """Every test metric with its interval."""
        return notebook.scores_frame(self.metrics["test"])

    @property
    def predictions(self) -> DataFrame:
        """A row for each test frame."""
        return notebook.table_frame(self.rows("predictions.csv"))

    @property
    def history(self) -> DataFrame:
        """A row for each epoch. With folds, the column `fold` numbers them from 0."""
        if not self.info.folds:
            return notebook.table_frame(read_csv(self.file("history.csv")))
        files = enumerate(fit.file("history.csv") for fit in self.folds)
        return notebook.table_frame([{"fold": str(n), **row} for n, file in files for row in read_csv(file)])

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r}, {self.info.status})"

    def __fspath__(self) -> str:
        """A run can be given wherever its folder can."""
        return str(self.path)

    def _repr_html_(self) -> str:
        title = f"{self.path}: {self.info.model['use']}, {self.info.status}"
        return notebook.summary_html(title, self.metrics if self.has("metrics.json") else {})


def local_runs() -> list[Run]:
    """The runs under ./runs that can be opened, oldest first."""
    runs = []
    for file in RUNS.glob("*/run.json"):
        try:
            runs.append(Run.open(file.parent))
        except InputError:
            continue
    return sorted(runs, key=lambda run: run.info.finished or run.info.started)
