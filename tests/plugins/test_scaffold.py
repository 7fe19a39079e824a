"""`gitool plugins new`, and the tutorial, from nothing to a wheel that works outside the checkout."""

import csv
import json
import re
from pathlib import Path

import pytest
import yaml

from gitool.workflows.plugins import SCAFFOLDS

TUTORIAL = Path(__file__).parents[2] / "docs" / "plugin-tutorial.md"


@pytest.fixture(scope="module")
def outside(new_environment, core_wheel):
    environment = new_environment()
    environment.run("pip", "install", core_wheel)
    return environment


def test_each_kind_builds_installs_passes_and_is_used(outside, build):
    outside.gitool_each(*(["plugins", "new", f"my-{kind}", "--kind", kind] for kind in SCAFFOLDS))
    folders = [outside.work / f"gitool-my-{kind}" for kind in SCAFFOLDS]
    wheels = [build(folder) for folder in folders]
    outside.run("python", "-m", "twine", "check", "--strict", *wheels, *(next(w.parent.glob("*.gz")) for w in wheels))
    outside.run("pip", "install", *wheels)
    passed = outside.run("python", "-m", "pytest", "-q", *(folder / "tests" for folder in folders))
    assert int(re.search(r"(\d+) passed", passed)[1]) > 50  # which include every case of `plugins check`

    # Every recipe is valid, and one run takes from each the line that uses its component.
    keys = {"dataset": "data", "transform": "transforms", "model": "model", "explainer": "explain"}
    keys |= {"evaluator": "evaluate", "balancer": "balance"}
    recipes = {
        kind: yaml.safe_load((f / "recipe.yaml").read_text()) for kind, f in zip(SCAFFOLDS, folders, strict=True)
    }
    lines = [f"{key}={json.dumps(recipes[kind][key])}" for kind, key in keys.items() if kind != "dataset"]
    outside.gitool_each(
        *(["recipe", "check", folder / "recipe.yaml"] for folder in folders),
        ["train", folders[0] / "recipe.yaml", *lines, "--out", "run"],
    )
    run = outside.work / "run"
    assert {f"gitool-my-{kind}" for kind in keys} <= json.loads((run / "run.json").read_text())["packages"].keys()
    assert 0 <= json.loads((run / "metrics.json").read_text())["test"]["share_sure"]["value"] <= 1
    assert (run / "figures" / "explanation-1.png").exists()
    rows = list(csv.DictReader((run / "predictions.csv").read_text().splitlines()))
    assert len(outside.gitool("my-command", run)["wrong"]) == sum(row["label"] != row["predicted"] for row in rows)

    # The new task goes through every command, with no change to the core.
    sizes = outside.work / "gitool-my-task" / "recipe.yaml"
    compared = outside.gitool("compare", sizes, "--out", "sizes")
    cnn, logistic = (own["test"]["mean_absolute_error"]["value"] for own in compared["variants"])
    (difference,), sizer = compared["differences"], compared["variants"][0]["runs"][0]
    assert cnn < 3 < logistic and difference["verdict"] == "worse" and difference["p_groups"] < 0.05
    frame = folders[0] / "example" / "images" / "0000.png"
    assert 6 < outside.gitool("predict", frame, "--run", sizer)["predictions"][0]["predicted_size_mm"] < 22
    outside.gitool_each(["explain", frame, "--run", sizer], ["export", sizer], ["eval", sizer])

    outside.run("pip", "uninstall", "--yes", "gitool-my-transform")
    refusal = outside.gitool("predict", folders[0] / "example" / "images", "--run", run, code=2)["error"]
    assert "gitool-my-transform 0.1.0" in refusal and "not installed" in refusal


def test_the_tutorial_works_as_written(outside):
    """Each `sh` block is run, and each `python` block is written to the file that its title names."""
    script, page = ["set -e"], TUTORIAL.read_text()
    for language, file, text in re.findall(r'^```(sh|python)(?: title="(.+?)")?\n(.*?)^```', page, re.M | re.S):
        script.append(text if language == "sh" else f"cat > {file} <<'END'\n{text}END")
    # The environment has no index to fetch a build backend from, and only borrows pytest and twine.
    tools = 'pytest() { command python -m pytest "$@"; }; twine() { command python -m twine "$@"; }'
    printed = outside.run("bash", "-c", "\n".join([tools, *script]).replace("-m build", "-m build --no-isolation"))
    project = outside.work / "gitool-clahe"
    assert len((project / "gitool_clahe" / "__init__.py").read_text().splitlines()) < 25
    assert "10 of 10 checks passed" in printed
    assert json.loads((project / "runs" / "clahe" / "run.json").read_text())["requires"] == {"gitool-clahe": "0.1.0"}


@pytest.mark.parametrize(
    ("name", "kind", "message"),
    [
        ("sharpen", "transfrom", "Did you mean 'transform'?"),
        ("3d", "model", "cannot name a package"),
        ("../up", "model", "cannot name a package"),
        ("core", "model", "installed already"),
        ("flip", "transform", "already has a transform called 'flip'"),
        ("train", "command", "already has a command called 'train'"),
    ],
)
def test_a_bad_name_or_kind_writes_nothing(gitool_cli, tmp_path, name, kind, message):
    result = gitool_cli("plugins", "new", name, "--kind", kind)
    assert result.exit_code == 2 and message in result.stderr
    assert not list(tmp_path.iterdir())


def test_names_are_tidied_and_work_is_never_overwritten(gitool_cli, tmp_path):
    made = json.loads(gitool_cli("plugins", "new", "Gitool_My.Net", "--kind", "models", "--json").stdout)
    assert (made["name"], made["path"]) == ("my-net", "gitool-my-net")
    module = tmp_path / made["path"] / made["module"]
    module.write_text("mine")
    assert gitool_cli("plugins", "new", "my-net", "--kind", "model").exit_code == 2
    assert module.read_text() == "mine"
