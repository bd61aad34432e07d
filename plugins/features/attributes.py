"""How a candidate's attributes compare with those of the session's items."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from recokit.contracts import Batch, Catalogue, Column, Feature
from recokit.data.attributes.likeness import NO_LABEL, Described, columns_of, cosine, likeness
from recokit.support.arrays import Floats, Ints
from recokit.support.kernels import kernel, step

COMPARED = 8  # latest clicks; each counts 1 / (1 + the clicks since)
TEXTS_COMPARED = 3
MOST_STEPS = 500_000  # latest steps from one item to another that the transitions between labels are counted on
BUCKETS, SCATTER = 2**20, 1_000_003  # a pair of labels is counted in one of that many, chosen with this prime
PER = 1000  # shares are given in thousandths

SAME, SESSION_SHARE, GROUP_SIZE, GROUP_SHARE, TRANSITIONS, LABEL_COLUMNS = range(6)
VALUE, RATIO, DISTANCE, SESSION_DISTANCE, NUMBER_COLUMNS = range(5)
LIKENESS, SESSION_LIKENESS, TEXT, SESSION_TEXT = range(4)


class Groups(NamedTuple):
    """Of the items that share a label. Each is [items, label columns] but the last."""

    sizes: Floats
    shares: Floats  # of the group's sessions that clicked this item
    leaving: Floats  # steps from the group
    transitions: Floats  # [label columns, BUCKETS]


class Attributes(Feature):
    """Same category, near price, like title. Without an item table it has no columns."""

    def fit(self, batch: Batch) -> None:
        items, later = batch["item"], np.delete(np.arange(len(batch["item"])), batch.offsets[:-1])
        later = later[items[later] != items[later - 1]][-MOST_STEPS:] if batch.catalogue.described else later[:0]
        self._steps = np.stack([items[later - 1], items[later]])

    def prepare(self, catalogue: Catalogue) -> None:
        self.columns = _columns(catalogue) if catalogue.described else []
        if catalogue.described:
            self._groups = _groups(catalogue.described.labels, catalogue.popularity, self._steps)

    def describe(self, batch: Batch, rows: Ints) -> Floats:
        out = np.zeros((len(self.columns), *rows.shape), np.float32)
        _describe(batch.catalogue.described, self._groups, batch["item"], batch.offsets, rows, out)
        return out

    def save(self, folder: Path) -> None:
        np.save(folder / "steps.npy", self._steps)

    def load(self, folder: Path) -> None:
        self._steps = np.load(folder / "steps.npy")


def _columns(catalogue: Catalogue) -> list[Column]:
    columns = []
    for name in columns_of(catalogue.uses, "label"):
        same = f"same {name} as in this session"
        columns += [
            Column(f"same:{name}", same),  # as the last item's
            Column(f"session_share:{name}", same),  # of the latest clicks that have the candidate's label
            Column(f"size:{name}", is_count=True),  # items with its label
            Column(f"share:{name}", f"popular in its {name}", is_count=True, blurred=True),  # of their sessions
            Column(f"transitions:{name}", f"its {name} often follows that of {{last}}", is_count=True),
        ]
    for name in columns_of(catalogue.uses, "number"):
        near = f"near in {name}"
        columns += [
            Column(f"value:{name}"),  # on a log scale, in standard deviations from the mean
            Column(f"ratio:{name}"),  # less the last item's
            Column(f"distance:{name}", near, is_count=True),  # the same without its sign
            Column(f"session_distance:{name}", near, is_count=True),  # its mean over the latest clicks
        ]
    columns += [Column("likeness", "looks like {last}"), Column("session_likeness", "looks like {last}")]
    if texts := " and ".join(columns_of(catalogue.uses, "text")):
        columns += [Column(name, f"like words in its {texts}") for name in ("text_last", "text_session")]
    return columns


def _groups(labels: Ints, popularity: Ints, steps: Ints) -> Groups:
    sizes, shares, leaving = np.zeros((3, *labels.shape), np.float32)
    transitions = np.zeros((labels.shape[1], BUCKETS), np.float32)
    sessions = np.pad(popularity, (0, len(labels) - len(popularity)))
    for column, codes in enumerate(labels.T.astype(np.int64)):
        groups, (before, after) = codes - NO_LABEL, codes[steps]
        sizes[:, column] = np.bincount(groups)[groups]
        shares[:, column] = sessions / (1 + np.bincount(groups, sessions)[groups])
        leaving[:, column] = np.bincount(before - NO_LABEL, minlength=groups.max() + 1)[groups]
        transitions[column] = np.bincount((before * SCATTER + after) % BUCKETS, minlength=BUCKETS)
    return Groups(sizes, shares, leaving, transitions)


@kernel
def _describe(items: Described, groups: Groups, clicks: Ints, offsets: Ints, rows: Ints, out: Floats) -> None:
    numbers_from = LABEL_COLUMNS * items.labels.shape[1]
    rest_from = numbers_from + NUMBER_COLUMNS * items.numbers.shape[1]
    for session in range(len(rows)):
        own = clicks[offsets[session] : offsets[session + 1]]
        latest = own[own < len(items.labels)][::-1][:COMPARED].copy()
        weights = 1 / (1 + np.arange(len(latest)))
        weights /= weights.sum()
        found = np.zeros((rows.shape[1], len(out)), np.float32)
        for column, row in enumerate(rows[session]):
            if 0 <= row < len(items.labels):
                _describe_one(items, groups, latest, weights, row, numbers_from, rest_from, found[column])
        out[:, session] = found.T


@step
def _describe_one(
    items: Described, groups: Groups, latest: Ints, weights: Floats, row: int, numbers_from: int, rest_from: int,
    out: Floats,
) -> None:  # fmt: skip
    for label in range(items.labels.shape[1]):
        if items.labels[row, label] != NO_LABEL:
            _compare_labels(items.labels, groups, label, latest, weights, row, out[LABEL_COLUMNS * label :])
    for number in range(items.numbers.shape[1]):
        if not np.isnan(items.numbers[row, number]):
            _compare_numbers(items.numbers, number, latest, weights, row, out[numbers_from + NUMBER_COLUMNS * number :])
    for back in range(min(len(latest), TEXTS_COMPARED)):
        alike = likeness(items, latest[back], row)
        out[rest_from + SESSION_LIKENESS] += weights[back] * alike
        if back == 0:
            out[rest_from + LIKENESS] = alike
        if rest_from + TEXT < len(out):
            alike = cosine(items.words, latest[back], row)
            out[rest_from + SESSION_TEXT] += weights[back] * alike
            if back == 0:
                out[rest_from + TEXT] = alike


@step
def _compare_labels(
    labels: Ints, groups: Groups, label: int, latest: Ints, weights: Floats, row: int, out: Floats
) -> None:
    code = labels[row, label]
    out[GROUP_SIZE], out[GROUP_SHARE] = groups.sizes[row, label], PER * groups.shares[row, label]
    for back, other in enumerate(latest):
        if labels[other, label] == code:
            out[SESSION_SHARE] += weights[back]
    if len(latest):
        last = labels[latest[0], label]
        steps = groups.transitions[label, (last * SCATTER + code) % BUCKETS]
        out[SAME], out[TRANSITIONS] = last == code, PER * steps / (1 + groups.leaving[latest[0], label])


@step
def _compare_numbers(numbers: Floats, number: int, latest: Ints, weights: Floats, row: int, out: Floats) -> None:
    out[VALUE] = numbers[row, number]
    for back, other in enumerate(latest):
        ratio = numbers[row, number] - numbers[other, number]
        if not np.isnan(ratio):
            out[SESSION_DISTANCE] += weights[back] * abs(ratio)
            if back == 0:
                out[RATIO], out[DISTANCE] = ratio, abs(ratio)
