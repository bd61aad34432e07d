"""A causal transformer."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from recokit.contracts import Config, Encoder, Tune
from recokit.errors import RecokitError

if TYPE_CHECKING:
    import keras


class TransformerConfig(Config):
    layers: Annotated[int, Tune(1, 3)] = Field(1, ge=1, le=32)
    """Blocks in the stack."""
    heads: int = Field(2, ge=1)
    """Attention heads; they must divide the width."""
    expansion: int = Field(1, ge=1, le=16)
    """Width of the feed-forward layer, in multiples of the network's."""
    dropout: Annotated[float, Tune(0, 0.5)] = Field(0.2, ge=0, lt=1)
    """Share of each sublayer's output dropped in training."""
    positions: Literal["distance", "sinusoidal"] = "distance"
    """A learned attention bias for each distance, or the paper's fixed encoding."""
    decoder: bool = False
    """Add a decoder stack of the same depth, as in the paper."""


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
