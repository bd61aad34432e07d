"""TensorFlow and Keras, imported without their start-up chatter."""

import os
import random
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from threading import RLock

_SILENCE = RLock()


@contextmanager
def silenced() -> Iterator[None]:
    """Discard what C++ code writes to standard error; some of it ignores every log level."""
    with _SILENCE, Path(os.devnull).open("w") as nowhere:
        saved = os.dup(2)
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(saved, 2)
            os.close(saved)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Keras seeds new layers from `random`. The caller's own random state is put back afterwards."""
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)


@cache
def start_xla() -> None:
    """XLA announces its first compilation, so spend that on nothing."""
    with silenced():
        tf.function(tf.square, jit_compile=True)(tf.constant(1.0))


os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
with silenced():
    import keras
    import tensorflow as tf

__all__ = ["keras", "seeded", "silenced", "start_xla", "tf"]
