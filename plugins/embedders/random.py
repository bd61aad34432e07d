"""No pre-training: the baseline that skip-gram is measured against."""

import numpy as np

from recokit.contracts import Embedder
from recokit.data.sessions import Sessions
from recokit.support.arrays import Floats


class RandomVectors(Embedder):
    """Independent Gaussian vectors."""

    def embed(self, sessions: Sessions, width: int, seed: int) -> Floats:
        return np.random.default_rng(seed).standard_normal((len(sessions.item_ids), width), np.float32)
