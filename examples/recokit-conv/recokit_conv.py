"""An encoder in a package of its own. `pip install` it, then `recokit train --encoder conv --set encoder.span=5`."""

from typing import Annotated

import keras
from pydantic import Field

import recokit


class ConvConfig(recokit.Config):
    span: Annotated[int, recokit.Tune(1, 8)] = Field(3, ge=1)
    """Clicks that each filter reads."""


class Conv(recokit.Encoder):
    """A causal convolution over the latest clicks."""

    config: ConvConfig

    def build(self, width: int, max_clicks: int) -> keras.Layer:
        convolution = keras.layers.Conv1D(width, self.config.span, padding="causal", activation="relu")
        return keras.Sequential([convolution, keras.layers.LayerNormalization()])
