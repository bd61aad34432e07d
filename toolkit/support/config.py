"""Typed options: validation, saving and repr all follow from one class."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from recokit.errors import RecokitError


@dataclass(frozen=True)
class Tune:
    """Marks a numeric option for `recokit tune`: `layers: Annotated[int, Tune(1, 4)] = 1`."""

    low: float
    high: float
    log: bool = False


class Config(BaseModel):
    """A set of options. An unknown name is an error, and a field's docstring is its help text."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    @classmethod
    def parse(cls, options: Mapping[str, Any], section: str) -> Self:
        try:
            return cls.model_validate(options)
        except ValidationError as error:
            fault = error.errors()[0]
            name = ".".join([section, *map(str, fault["loc"][:1])])
            if fault["type"] == "extra_forbidden":
                known = ", ".join(cls.model_fields) or "none"
                raise RecokitError(f"{name} is not an option; the options are: {known}") from None
            if fault["type"] == "model_type":
                raise RecokitError(f"{section} is a section: set one of its options, as {section}.OPTION") from None
            if fault["type"] == "missing":
                raise RecokitError(f"{name} is required: add --set {name}=VALUE") from None
            raise RecokitError(f"{name} cannot be {fault['input']!r}: {fault['msg']}") from None
