"""This process's place among several training workers."""

import json
import os


def is_alone() -> bool:
    return not os.environ.get("TF_CONFIG")


def is_chief() -> bool:
    """Only one of the workers in TF_CONFIG writes files: the chief, or else the first."""
    config = json.loads(os.environ.get("TF_CONFIG") or "{}")
    first = "chief" if "chief" in config.get("cluster", {}) else "worker"
    return "task" not in config or (config["task"]["type"], int(config["task"]["index"])) == (first, 0)
