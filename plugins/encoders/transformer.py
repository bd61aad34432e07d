"""A causal transformer."""

from typing import TYPE_CHECKING

from recokit.contracts import Encoder
from recokit.errors import RecokitError
from recokit.plugins.encoders.transformer_config import TransformerConfig

if TYPE_CHECKING:
    import keras


class Transformer(Encoder):
    """Self-attention over the session's clicks.

    >>> Recommender(encoder=Transformer(layers=2, heads=4))
    """

    config: TransformerConfig

    def build(self, width: int, max_clicks: int) -> "keras.Layer":
        from recokit.plugins.encoders.layers.transformer import Stack

        if width % self.config.heads:
            raise RecokitError(f"encoder.heads={self.config.heads} must divide network.width={width}")
        return Stack(self.config, width, max_clicks)
