"""The section [tables] of a study file, which names an ensemble that was simulated elsewhere."""

from pathlib import Path, PurePath
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Discriminator, NonNegativeFloat, PositiveFloat, Tag, model_validator

from belkit.io.source import Source
from belkit.io.tables.times import Clock
from belkit.study.settings.site import Section


def _noise_form(given: Any) -> str:
    if isinstance(given, dict):
        return "file" if "path" in given else "by quantity"
    return "file" if isinstance(given, str | Path | Source) else "list" if np.ndim(given) else "number"


NoiseSetting = Annotated[
    Annotated[NonNegativeFloat, Tag("number")]
    | Annotated[tuple[NonNegativeFloat, ...], Tag("list")]
    | Annotated[dict[str, NonNegativeFloat], Tag("by quantity")]
    | Annotated[Source, Tag("file")],
    Discriminator(_noise_form),
]


class TableSettings(Section):
    """docs/own-data.md explains each key."""

    data: Source
    forecasts: Source
    observations: Source
    parameters: Source | None = None
    truth: Source | None = None
    noise: NoiseSetting | None = None
    covariance: Source | None = None
    drop_failed: bool = False
    interpolate: bool = False
    time_unit: str = ""
    days_per_year: PositiveFloat = Clock.days_per_year

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name, source in self:
            held_out = name == "observations" and source.member is not None
            if isinstance(source, Source) and not (source.path or held_out):
                raise ValueError(f'{name} needs a path, as in {name} = {{ path = "{name}.csv" }}')
            if name in ("data", "forecasts", "parameters") and source and source.member is not None:
                raise ValueError(f"{name} takes all members; member is for observations and truth")
        for pattern in self.data.path or "", self.forecasts.path or "":
            if "*" in pattern and PurePath("/", self.observations.path or "").match(f"/{pattern}"):
                raise ValueError(f"the pattern {pattern} would take the observations for a member. Narrow it")
        if self.noise is not None and self.covariance:
            raise ValueError("give noise or covariance, not both")
        if self.truth and not self.observations.path:
            raise ValueError("the held-out member is the truth, so leave truth out")
        return self
