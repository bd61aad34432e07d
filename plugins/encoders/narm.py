"""NARM (Li et al., 2017)."""

from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from recokit.contracts import Config, Encoder, Tune

if TYPE_CHECKING:
    import keras


class NARMConfig(Config):
    attention: Annotated[int, Tune(16, 128, log=True)] = Field(32, ge=1)
    """Size of the attention layer."""
    dropout: Annotated[float, Tune(0, 0.5)] = Field(0.3, ge=0, lt=1)
    """Share of the session's representation dropped in training."""


class NARM(Encoder):
    """A GRU's last state beside an attention-weighted sum of all its states."""

    config: NARMConfig

    def build(self, width: int, max_clicks: int) -> "keras.Layer":
        from recokit.plugins.encoders.layers.narm import Layers

        return Layers(width, self.config.attention, self.config.dropout)
