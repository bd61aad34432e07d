"""The transformer's options, which its plugin and its layers both read."""

from typing import Annotated, Literal

from pydantic import Field

from recokit.contracts import Config, Tune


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
