"""A source in a package of its own. `pip install` it, then `recokit train --source openers`."""

from pathlib import Path

import numpy as np
from pydantic import Field

import recokit


class OpenersConfig(recokit.Config):
    count: int = Field(5, ge=1)
    """Candidates to propose."""


class Openers(recokit.Source, recokit.Feature):
    """The items that sessions most often start with, such as those of a campaign's landing pages."""

    config: OpenersConfig
    columns = (recokit.Column("openings", "visitors often start here", is_count=True, blurred=True),)

    def fit(self, batch: recokit.Batch) -> None:
        self.openings = np.bincount(batch["item"][batch.offsets[:-1]])

    def prepare(self, catalogue: object) -> None:
        self.best = np.argsort(-self.openings, kind="stable")[: self.config.count]

    def propose(self, batch: recokit.Batch, search: object) -> np.ndarray:
        return np.tile(self.best, (len(batch), 1))

    def describe(self, batch: recokit.Batch, rows: np.ndarray) -> list[np.ndarray]:
        return [batch.lookup(self.openings, rows)]

    def save(self, folder: Path) -> None:
        np.save(folder / "openings.npy", self.openings)

    def load(self, folder: Path) -> None:
        self.openings = np.load(folder / "openings.npy")
