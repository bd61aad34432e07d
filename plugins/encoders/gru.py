"""A recurrent encoder, as in GRU4Rec (Hidasi et al., 2016)."""

from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from recokit.contracts import Config, Encoder, Tune

if TYPE_CHECKING:
    import keras


class GRUConfig(Config):
    layers: Annotated[int, Tune(1, 2)] = Field(1, ge=1, le=8)
    """Stacked GRU layers."""


class GRU(Encoder):
    """Stock Keras GRU layers."""

    config: GRUConfig

    def build(self, width: int, max_clicks: int) -> "keras.Layer":
        from recokit.support.backend import keras

        return keras.Sequential([keras.layers.GRU(width, return_sequences=True) for _ in range(self.config.layers)])
