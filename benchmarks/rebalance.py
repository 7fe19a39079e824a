"""`perturb` against oversampling, where the rare class has 20 training frames: macro-F1 over three seeds.

    python benchmarks/rebalance.py OUT [key=value ...]

Each seed has its own grouped split of WCEBleedGen. Training has 20 bleeding and 300 normal frames, and validation 6 and
60. The test frames stay whole.
"""

import sys
from pathlib import Path

import numpy as np
from common import data

import gitool
from gitool.recipe import Recipe, merge, parse_overrides, validate
from gitool.workflows.prepare import list_samples, prepare

FINE = {"use": "perturb", "explain": {"use": "shap", "budget": 256}, "budget": 17, "amount": 0.9}
BALANCERS = {
    "oversample": "oversample",
    "perturb": FINE,
    "perturb-moved": {**FINE, "vary": "move", "keep": 0.2},
}
#: Bleeding and normal frames.
SIZES = {"train": (20, 300), "val": (6, 60)}
RECIPE = {"transforms": ["field-of-view"], "train": {"image_size": 128, "epochs": 4}, "report": "none", "explain": []}


def write_split(out: Path, seed: int) -> Path:
    """A table, because a recipe's own split cannot leave frames out of training alone."""
    whole = prepare(list_samples(validate(Recipe, {"data": {"path": data("WCEBleedGen")}, "seed": seed})))
    samples, rng, (partition,) = whole.listing.samples, np.random.default_rng(seed), whole.plan.partitions
    rare, parts = np.array([sample.label == "bleeding" for sample in samples]), {"test": partition.test}
    for part, (few, many) in SIZES.items():
        own = rng.permutation(getattr(partition, part))
        parts[part] = np.r_[own[rare[own]][:few], own[~rare[own]][:many]]
    rows = [(samples[i].path, samples[i].label, whole.groups[i], part) for part, own in parts.items() for i in own]
    gitool.write_csv(table := out / f"seed-{seed}.csv", ["path", "label", "group", "split"], rows)
    return table


def main(folder: str, *overrides: str) -> None:
    out, changes = Path(folder), parse_overrides(overrides)
    runs: dict[str, list[gitool.Run]] = {name: [] for name in BALANCERS}
    for seed in range(3):
        table = write_split(out, seed)
        for name, balancer in BALANCERS.items():  # in turn, so that all meet the same load on the machine
            recipe = merge({**RECIPE, "data": {"path": table}, "balance": balancer, "seed": seed}, changes)
            runs[name].append(gitool.train(validate(Recipe, recipe), out=out / f"{seed}-{name}", resume=True))
    for name, own in runs.items():
        scores = [run.metrics["test"]["f1"]["value"] for run in own]
        seconds = sum(run.info.training["seconds"] for run in own)
        print(f"{name}: macro-F1 {np.mean(scores):.3f} ({', '.join(f'{s:.3f}' for s in scores)}), {seconds:.0f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
