"""Puts an ONNX file between the steps that make it take gitool's frames and give logits."""

from __future__ import annotations

import ast
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper, version_converter

from gitool.builtin.grayscale import Grayscale
from gitool.builtin.importing import Onnx
from gitool.contracts import Array, Imported, ImportRequest, Task
from gitool.data.names import counted, name_key, some
from gitool.errors import InputError
from gitool.inference.engines import OnnxEngine
from gitool.tasks.outside_outputs import TINY, are_probabilities, check_count, trial_pictures

#: The limit of one ONNX file, less room for the added steps.
MOST_BYTES = 2_000_000_000
_OLDEST_OPSET = 13
_ONLY_RESHAPES = {"Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Resize"}
_GIVES_PROBABILITIES = {"Softmax": True, "Sigmoid": True, "Gemm": False, "MatMul": False, "Add": False, "Conv": False}


class _Input(NamedTuple):
    name: str
    element: int
    channels_first: bool
    channels: int
    #: 0 where the file leaves them free.
    batch: int
    height: int
    width: int


class _Steps:
    """Adds nodes to a graph, one after another."""

    def __init__(self, graph: onnx.GraphProto, start: str, prefix: str) -> None:
        self.graph, self.last, self.prefix, self.count = graph, start, prefix, 0
        self.nodes: list[onnx.NodeProto] = []

    def name(self) -> str:
        self.count += 1
        return f"gitool/{self.prefix}/{self.count}"

    def add(self, operation: str, *others: Array | np.float32 | str, **attributes: Any) -> str:
        inputs = [self.last]
        for other in others:
            inputs.append(other if isinstance(other, str) else self.name())
            if not isinstance(other, str):
                self.graph.initializer.append(numpy_helper.from_array(np.asarray(other), inputs[-1]))
        self.last = self.name()
        self.nodes.append(helper.make_node(operation, inputs, [self.last], **attributes))
        return self.last

    def keep(self, axis: int, start: int, end: int) -> None:
        self.add("Slice", *(np.array([value]) for value in (start, end, axis)))


def import_onnx(request: ImportRequest) -> Imported:
    if request.weights:
        raise InputError(f"{request.source} holds its own weights. Leave out --weights.")
    model = _read(Path(request.source))
    taken = _input(request.source, model)
    request, notes = _with_what_the_file_says(request, model, taken)
    request.require("classes", "mean", "size")
    size = request.size or 0
    _add_preprocessing(model.graph, taken, request, size)
    output, values = _output(request, model, size)
    steps = _Steps(model.graph, output, "after")
    steps.add("Cast", to=TensorProto.FLOAT)
    steps.keep(0, 0, 1)
    seen = _last_operation(model.graph, output)
    if values.size == len(values) * max(values.shape[1:], default=1):
        task, key = _as_classes(steps, request, values.reshape(len(values), -1), seen, notes), "logits"
    else:
        task, key = _as_masks(steps, request, values, seen, notes), "masks"
    model.graph.node.extend([*steps.nodes, helper.make_node("Identity", [steps.last], [key])])
    del model.graph.output[:]
    model.graph.output.append(helper.make_tensor_value_info(key, TensorProto.FLOAT, None))
    grey = [Grayscale()] if taken.channels == 1 else []
    options = Onnx(predicts="classes" if key == "logits" else "masks")
    return Imported(options, task, graph=model.SerializeToString(), transforms=grey, notes=notes)


def _read(file: Path) -> onnx.ModelProto:
    if not file.is_file():
        raise InputError(f"{file}: no such file. Check the path.")
    try:
        model = onnx.load(file)
        if max(own.version for own in model.opset_import if own.domain in ("", "ai.onnx")) < _OLDEST_OPSET:
            model = version_converter.convert_version(model, _OLDEST_OPSET)
    except Exception as error:  # onnx passes on whatever protobuf and its checker raise
        cause = " ".join(str(error).split())[:160]
        raise InputError(f"{file} cannot be read as ONNX ({cause}). Copy it again, with any .data file.") from None
    if sum(own.ByteSize() for own in model.graph.initializer) > MOST_BYTES:
        raise InputError(f"{file} has more than 2 GB of weights, which is the limit.")
    model.ir_version = max(model.ir_version, 7)
    return onnx.compose.add_prefix(model, "model/", inplace=True)  # frees the names frame, logits and masks


def _input(source: str, model: onnx.ModelProto) -> _Input:
    weights = {own.name for own in model.graph.initializer}
    inputs = [own for own in model.graph.input if own.name not in weights]
    sides = [max(side.dim_value, 0) for side in inputs[0].type.tensor_type.shape.dim] if len(inputs) == 1 else []
    if len(sides) != 4 or not {sides[1], sides[3]} & {1, 3}:
        raise InputError(f"{source} must take one batch of grey or colour pictures, and nothing else. Export it so.")
    name, element, batch = inputs[0].name, inputs[0].type.tensor_type.elem_type, sides[0]
    if sides[1] in (1, 3):
        return _Input(name, element, True, sides[1], batch, sides[2], sides[3])
    return _Input(name, element, False, sides[3], batch, sides[1], sides[2])


def _with_what_the_file_says(
    request: ImportRequest, model: onnx.ModelProto, taken: _Input
) -> tuple[ImportRequest, list[str]]:
    facts, notes = {own.key.casefold(): own.value for own in model.metadata_props}, []
    if facts.get("task") in ("detect", "segment", "pose", "obb"):
        raise InputError(
            f"{request.source} is a detector. Import its .pt file, or score its boxes with gitool eval --predictions."
        )
    names = next((_listed(facts[key]) for key in ("classes", "class_names", "names", "labels") if key in facts), [])
    if names and not request.classes:
        request = replace(request, classes=tuple(names))
        notes.append(f"The file names its classes: {some(names)}.")
    theirs, ours = list(map(name_key, names)), list(map(name_key, request.classes))
    if theirs != ours and sorted(theirs) == sorted(ours):
        raise InputError(f"{request.source} has its classes in another order: {some(names)}. Leave out --classes.")
    with suppress(KeyError, ValueError):
        mean, std = (tuple(map(float, _listed(facts[key]))) for key in ("mean", "std"))
        if not request.mean and {len(mean), len(std)} <= {1, 3} and max(*mean, *std) <= 1 and min(std) > 0:
            request = replace(request, mean=mean, std=std)
            notes.append(f"The file gives the mean {some(mean)} and the deviation {some(std)}.")
    if taken.element == TensorProto.UINT8:
        if request.mean:
            raise InputError(f"{request.source} takes plain 8-bit pixels. Leave out --mean and --std.")
        request = replace(request, mean=(0.0,), std=(1 / 255,))
    if side := max(taken.height, taken.width):
        if request.size not in (None, side):
            raise InputError(f"{request.source} takes pictures of {side} pixels. Leave out --size.")
        request = replace(request, size=side)
    if max(len(request.mean), len(request.std)) > taken.channels:
        raise InputError(f"{request.source} takes grey pictures. Give one number each for --mean and --std.")
    return request, notes


def _listed(text: str) -> list[str]:
    """Metadata is text: a list or a numbered dictionary as Python or JSON writes it, or words with commas."""
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        value = ast.literal_eval(text[:100_000])
        return [str(value[key]) for key in sorted(value, key=int)] if isinstance(value, dict) else list(map(str, value))
    return [word.strip() for word in re.split(r"[,\n]", text) if word.strip()]


def _add_preprocessing(graph: onnx.GraphProto, taken: _Input, request: ImportRequest, size: int) -> None:
    steps = _Steps(graph, "frame", "before")
    steps.add("Cast", to=TensorProto.FLOAT)
    steps.keep(3, 0, taken.channels)
    if taken.element != TensorProto.UINT8:
        steps.add("Div", np.float32(255))
        steps.add("Sub", np.array(request.mean, np.float32))
        steps.add("Div", np.array(request.std, np.float32))
    if request.bgr and taken.channels == 3:
        steps.add("Gather", np.array([2, 1, 0]), axis=3)
    steps.add("Transpose", perm=[0, 3, 1, 2])
    if (shape := (taken.height or size, taken.width or size)) != (size, size):
        steps.add("Resize", "", "", np.array([1, taken.channels, *shape]), mode="linear")
    if not taken.channels_first:
        steps.add("Transpose", perm=[0, 2, 3, 1])
    if taken.batch > 1:
        steps.add("Tile", np.array([taken.batch, 1, 1, 1]))
    cast = helper.make_node("Cast", [steps.last], [taken.name], to=taken.element)
    nodes = [*steps.nodes, cast, *graph.node]
    del graph.node[:], graph.input[:]
    graph.node.extend(nodes)
    graph.input.append(helper.make_tensor_value_info("frame", TensorProto.UINT8, [1, size, size, 3]))


def _output(request: ImportRequest, model: onnx.ModelProto, size: int) -> tuple[str, Array]:
    """The output that holds the classes, and its values for the trial pictures."""
    try:
        engine = OnnxEngine(model.SerializeToString())
        answers = [engine(picture[None]) for picture in trial_pictures(size)]
    except Exception as error:  # ONNX Runtime's errors share no base class
        cause = " ".join(str(error).split())[-200:]
        raise InputError(f"{request.source} does not run on a picture of {size} pixels ({cause}).") from None
    tensors = [name for name, own in answers[0].items() if isinstance(own, np.ndarray) and own.dtype.kind == "f"]
    found = {name: np.stack([np.atleast_1d(answer[name])[0] for answer in answers]) for name in tensors}
    if len(found) > 1:
        counts = {1, len(request.classes), len(request.classes) + 1}
        found = {name: own for name, own in found.items() if own.ndim == 1 or counts & {own.shape[1], own.shape[-1]}}
    if len(found) != 1:
        names = some(name.removeprefix("model/") for name in answers[0])
        raise InputError(f"{request.source} has no one output that fits the classes ({names}). Export it with one.")
    return next(iter(found.items()))


def _last_operation(graph: onnx.GraphProto, output: str) -> bool | None:
    """Whether the graph ends with probabilities, if that shows."""
    makers = {name: node for node in graph.node for name in node.output}
    while output in makers and makers[output].op_type in _ONLY_RESHAPES:
        output = makers[output].input[0]
    return _GIVES_PROBABILITIES.get(makers[output].op_type) if output in makers else None


def _to_logits(steps: _Steps, each_alone: bool) -> None:
    probabilities = steps.add("Clip", np.float32(TINY), np.float32(1 - TINY))
    logarithm = steps.add("Log")
    if each_alone:
        steps.last = probabilities
        steps.add("Neg")
        steps.add("Add", np.float32(1))
        steps.add("Log")
        steps.add("Neg")
        steps.add("Add", logarithm)


def _as_classes(steps: _Steps, request: ImportRequest, values: Array, seen: bool | None, notes: list[str]) -> Task:
    count = values.shape[1]
    check_count(request, count)
    steps.add("Reshape", np.array([1, count]))
    if probabilities := are_probabilities(request, values, request.exclusive, seen):
        _to_logits(steps, count == 1 or not request.exclusive)
    notes.append(f"It gives {'probabilities' if probabilities else 'logits'}.")
    if count < len(request.classes):
        steps.add("Mul", np.array([0, 1], np.float32))
        notes.append(f"Its one output is taken to be for '{request.classes[1]}'.")
    return Task(request.classes, request.size or 0, exclusive=request.exclusive)


def _as_masks(steps: _Steps, request: ImportRequest, values: Array, seen: bool | None, notes: list[str]) -> Task:
    """One plane for each class, or one more where the first is the background."""
    classes, size = request.classes, request.size or 0
    classes = classes[1:] if name_key(classes[0]) == "background" and classes[1:] else classes
    if values.ndim == 3:
        steps.add("Unsqueeze", np.array([1]))
        values = values[:, None]
    elif values.ndim == 4 and values.shape[3] < min(values.shape[1:3]):
        steps.add("Transpose", perm=[0, 3, 1, 2])
        values = values.transpose(0, 3, 1, 2)
    planes = values.shape[1]
    is_picture = values.ndim == 4 and max(values.shape[2:]) <= min(2 * size, 4 * min(values.shape[2:]))
    if not is_picture or planes not in (len(classes), len(classes) + 1):
        raise InputError(
            f"{request.source} gives an output shaped {values.shape[1:]}, which is neither scores nor masks for "
            f"{counted(len(classes), 'class')}. Check --classes."
        )
    has_background = planes > len(classes)
    probabilities = are_probabilities(request, values, has_background, seen)
    if probabilities:
        _to_logits(steps, not has_background)
    if has_background:  # a pixel goes to its likeliest class, so a class's logit is its lead over the best other one
        _to_leads(steps, planes)
    steps.add("Resize", "", "", np.array([1, len(classes), size, size]), mode="linear")
    first = ", after one for the background" if has_background else ""
    notes.append(f"It gives a mask of {'probabilities' if probabilities else 'logits'} for {some(classes)}{first}.")
    return Task((), size, masks=True, mask_classes=classes)


def _to_leads(steps: _Steps, planes: int) -> None:
    logits, each, leads = steps.last, [], []
    for plane in range(planes):
        steps.last = logits
        steps.keep(1, plane, plane + 1)
        each.append(steps.last)
    for plane in range(1, planes):
        steps.last, *others = (own for own in each if own != each[plane])
        steps.add("Max", *others)
        steps.add("Neg")
        leads.append(steps.add("Add", each[plane]))
    steps.last = leads[0]
    steps.add("Concat", *leads[1:], axis=1)
