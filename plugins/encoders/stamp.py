"""STAMP (Liu et al., 2018)."""

from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from recokit.contracts import Config, Encoder, Tune

if TYPE_CHECKING:
    import keras


class STAMPConfig(Config):
    attention: Annotated[int, Tune(16, 128, log=True)] = Field(32, ge=1)
    """Size of the attention layer."""


class STAMP(Encoder):
    """The product of a general interest, by attention over the clicks, and the interest in the last click."""

    config: STAMPConfig

    def build(self, width: int, max_clicks: int) -> "keras.Layer":
        from recokit.plugins.encoders.layers.stamp import Layers

        return Layers(width, self.config.attention)
