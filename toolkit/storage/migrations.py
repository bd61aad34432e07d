"""Opens the versions that earlier releases stored, by rewriting a copy. The stored files are never changed."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from recokit.data.catalogue import VIEW
from recokit.settings.layers import IDS_ONLY, merge

# Format 1, as its release defined it.
RING_ITEM, RING_SINCE_START = 0, 1
ITEMS_TRAINED = 1
RERANKER_COUNTS = [
    *("follows", "follows_lately", "follows_pair", "precedes", "ahead", "with_last", "with_earlier", "with_lately"),
    *("neighbours", "popularity", "trend_slow", "trend", "trend_fast"),
    *("repeats", "recency", "followed_here", "first", "length", "repeat_share", "last_repeats"),
]
RERANKER_OTHERS = ["match", "boost", "logit", "like_last", "like_previous", "like_session", "like_any", "confidence"]


@contextmanager
def in_this_format(version: Path) -> Iterator[Path]:
    if not (version / "counts.npz").exists():  # only format 1 has it
        yield version
        return
    with TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
        folder = Path(temporary, "version")
        for file in filter(Path.is_file, version.rglob("*")):  # not copytree, which would keep a read-only mode
            (folder / file.relative_to(version)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, folder / file.relative_to(version))
        _from_format_1(folder)
        yield folder


def _from_format_1(folder: Path) -> None:
    about = json.loads((folder / "model.json").read_bytes())
    settings = about["settings"]
    about |= {
        "settings": merge(
            settings, {"sources": ["popular", "session", "counts"], "network": {"events": False}}, IDS_ONLY
        ),
        "reranker_knows_live": False,
        "features": [],
        "goals": [],
        "event_types": [],
        "attribute_uses": [],
        "network_context": 0,
        "first_clicks": _split_counts(folder),
    }
    (folder / "model.json").write_text(json.dumps(about))
    if about["reranker_on"] and settings["reranker"]["name"] == "listwise":
        inputs = {"counts": RERANKER_COUNTS, "others": RERANKER_OTHERS}
        (folder / "reranker" / "inputs.json").write_text(json.dumps(inputs))


def _split_counts(folder: Path) -> int:
    """Into the counts, the items' popularity and the history. Returns the clicks of the first training log."""
    with np.load(folder / "counts.npz") as stored:
        ring, items, horizon, clicks = (stored[name] for name in ("ring", "items", "horizon", "clicks"))
    counts = folder / "parts" / "counts"
    counts.mkdir(parents=True)
    np.save(counts / "ring.npy", ring)
    ledger = np.pad(np.delete(items, ITEMS_TRAINED, axis=1), [(0, 0), (1, 0)])
    np.savez(counts / "counts.npz", items=ledger, horizon=horizon, clicks=clicks)
    np.save(folder / "popularity.npy", items[:, ITEMS_TRAINED].astype(np.int32))
    in_order = np.roll(ring, -int(clicks), axis=0)  # a full ring starts anywhere, and perhaps in mid-session
    starts = np.flatnonzero(in_order[:, RING_SINCE_START] == 0)
    rows = in_order[starts[0] :, RING_ITEM]
    columns = {"item": rows, "time": np.full(len(rows), np.nan), "event": np.full(len(rows), VIEW, np.int8)}
    np.savez(folder / "history.npz", offsets=np.append(starts - starts[0], len(rows)), **columns)
    return int(horizon)
