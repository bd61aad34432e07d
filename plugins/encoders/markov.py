"""The factorised Markov chain of FPMC (Rendle et al., 2010), whose other half needs users who return."""

from typing import TYPE_CHECKING

from recokit.contracts import Encoder

if TYPE_CHECKING:
    import keras


class Markov(Encoder):
    """A linear map of the last click alone. With the dot head it is FPMC for anonymous sessions."""

    def build(self, width: int, max_clicks: int) -> "keras.Layer":
        from recokit.support.backend import keras

        return keras.layers.Dense(width, use_bias=False)
