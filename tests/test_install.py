"""The install for serving stays in step with the full one. `.ci/serving` tries it in a fresh environment."""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
TRAINING = {"tensorflow", "tensorflow-recommenders", "tf-keras", "keras", "jinja2", "matplotlib", "optuna", "tomli-w"}


def test_serving_needs_all_but_the_packages_for_training():
    full = [*PROJECT["dependencies"], *PROJECT["optional-dependencies"]["postgres"]]
    serving = [line for line in (ROOT / "requirements-serving.txt").read_text().splitlines() if line[0] != "#"]
    assert set(serving) == {each for each in full if re.match(r"[\w-]+", each)[0] not in TRAINING}


def test_the_command_prints_the_projects_version(run):
    assert run("--version") == f"recokit {PROJECT['version']}\n"
