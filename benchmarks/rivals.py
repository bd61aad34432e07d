"""Installs each peer from PyPI into an environment of its own, and runs its script in peers/."""

import json
import subprocess
import sys
from pathlib import Path

PEERS = {
    "recbole_sasrec": ["recbole==1.2.1", "torch==2.13.0", "numpy<2", "setuptools<80"],
    "rectools_sasrec": ["rectools[torch]==0.19.0", "torch==2.13.0"],
    "cornac_gru4rec": ["cornac==3.0.1", "torch==2.13.0", "pandas"],
    "gensim_skipgram": ["gensim~=4.4", "pandas"],
}


def environment(peer, requirements, work):
    folder = work / "environments" / peer
    if not (folder / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        install = [folder / "bin" / "python", "-m", "pip", "install", "--quiet", "--no-compile", *requirements]
        subprocess.run(install, check=True, stdout=sys.stderr)
        (folder / "installed").touch()
    return folder / "bin" / "python"


def measure(data, work):
    figures = {}
    for peer, requirements in PEERS.items():
        command = [environment(peer, requirements, work), Path(__file__).with_name("peers") / f"{peer}.py", data]
        printed = subprocess.run(command, cwd=work, check=True, stdout=subprocess.PIPE, text=True).stdout
        figures[peer] = json.loads(printed.splitlines()[-1])
    return figures


def ratios(trained, called, peers):
    """How many times faster recokit is than the best peer at each thing."""

    def theirs(figure):
        return [value for peer in peers.values() for name, value in peer.items() if name.startswith(figure)]

    return {
        model: {
            "whole training, against one epoch of RecBole": peers["recbole_sasrec"]["epoch_seconds"] / ours["seconds"],
            "training clicks": ours["training_clicks_per_second"] / max(theirs("training_clicks_per_second")),
            "one call": min(theirs("call_ms")) / called[model]["call_ms"]["median"],
            "batches": called[model]["batch_sessions_per_second"] / max(theirs("batch_sessions_per_second")),
        }
        for model, ours in trained.items()
        if model in called
    }
