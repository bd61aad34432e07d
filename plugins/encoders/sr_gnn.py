"""SR-GNN (Wu et al., 2019)."""

from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from recokit.contracts import Config, Encoder, Tune

if TYPE_CHECKING:
    import keras


class SRGNNConfig(Config):
    attention: Annotated[int, Tune(16, 128)] = Field(32, ge=1)
    """Size of the attention's hidden layer."""


class SRGNN(Encoder):
    """One gated step over the graph of the session's transitions, then attention from the last click.

    Each prefix of a session has a graph of its own, so the cost grows quickly with `network.max_clicks`.
    """

    config: SRGNNConfig
    inputs = ("rows",)

    def build(self, width: int, max_clicks: int) -> "keras.Layer":
        from recokit.plugins.encoders.layers.sr_gnn import Layers

        return Layers(width, self.config.attention)
