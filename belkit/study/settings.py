"""The study file: every setting, its built-in value and its allowed range."""

import difflib
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from belkit.flow.model import Fluids
from belkit.io.source import Source
from belkit.study.synthetic import WELL_X, WELL_Y
from belkit.study.tables import TableSettings

MAX_MEMBERS = 200_000
# What `belkit run -p` and the notebooks may override, with the allowed range in words.
PARAMETERS = {
    "members": f"a whole number from 30 to {MAX_MEMBERS:,}",
    "seed": "a whole number, 0 or more",
    "variance_retained": "a fraction above 0 and at most 1",
    "mda_iterations": "a whole number from 1 to 1,000",
    "noise_level": "a fraction of the prior's spread, from 0 to 5",
}

Number = Annotated[float, Field(allow_inf_nan=False)]
Positive = Annotated[Number, Field(gt=0)]
NotNegative = Annotated[Number, Field(ge=0)]
Share = Annotated[Number, Field(ge=0, le=1)]
NumberOrMap = Annotated[float | str, Field(union_mode="left_to_right")]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class AquiferSettings(Section):
    top: str | None = None
    thickness: NumberOrMap | None = None
    base: str | None = None
    formation: str | None = None
    atlas: str | None = None
    coarsen: int = Field(1, ge=1)
    porosity: NumberOrMap = 0.2112
    permeability: NumberOrMap = 1000.0
    closed: tuple[tuple[float, float, float, float], ...] = ()

    @model_validator(mode="after")
    def _one_geometry(self) -> Self:
        if self.formation and (self.top or self.base):
            raise ValueError("give a formation or your own top, not both")
        if self.base and self.thickness is not None:
            raise ValueError("give a thickness or a base, not both")
        if self.top and not self.base and self.thickness is None:
            raise ValueError("a top needs a thickness or a base")
        if self.base and not self.top:
            raise ValueError("a base needs a top")
        if self.atlas and not self.formation:
            raise ValueError("an atlas needs the name of a formation")
        return self


class FluidSettings(Section):
    brine_density: float = Fluids.brine_density
    brine_viscosity: float = Fluids.brine_viscosity
    residual_brine: float = Fluids.residual_brine
    residual_co2: float = Fluids.residual_co2
    dissolution_rate: float = Fluids.dissolution_rate
    solubility: float = Fluids.solubility

    @model_validator(mode="after")
    def _plausible(self) -> Self:
        Fluids(**self.model_dump())
        return self


class WellSettings(Section):
    x: Number = WELL_X
    y: Number = WELL_Y
    rate: Number | tuple[Number, ...] = 10.0
    years: Number | tuple[Number, ...] = 40.0
    start: NotNegative = 0.0


class FieldSettings(Section):
    """99.7% of the cells' values lie in `range`; `mean_share` of their variance is the field's uncertain mean."""

    range: tuple[Number, Number]
    length: Positive
    mean_share: Share = 0.5

    @field_validator("range")
    @classmethod
    def _rises(cls, bounds: tuple[float, float]) -> tuple[float, float]:
        if bounds[0] > bounds[1]:
            raise ValueError("a range is [low, high]")
        return bounds


class PriorSettings(Section):
    caprock: FieldSettings = FieldSettings(range=(-15, 15), length=10_000, mean_share=0)
    porosity: FieldSettings = FieldSettings(range=(-0.05, 0.05), length=20_000)
    permeability: FieldSettings = FieldSettings(range=(0.5, 2.5), length=20_000)
    temperature: FieldSettings = FieldSettings(range=(34, 43), length=50_000)
    pressure: FieldSettings = FieldSettings(range=(-0.2, 0.2), length=50_000)
    rock_correlation: Number = Field(0.7, ge=-1, le=1)
    gradient: Number | None = None
    seabed_depth: NotNegative = 100.0
    seabed_temperature: NotNegative = 7.0

    @property
    def median_gradient(self) -> float:
        """C/km: as given, or the North Sea's with the built-in range, or the middle of the user's range."""
        if self.gradient is not None:
            return self.gradient
        return 35.6 if self.temperature.range == (34, 43) else sum(self.temperature.range) / 2

    @field_validator("caprock", "porosity", "permeability", "temperature", "pressure", mode="before")
    @classmethod
    def _fill_in(cls, given: Any, info: Any) -> Any:
        built_in = cls.model_fields[info.field_name].default.model_dump()
        return built_in | given if isinstance(given, dict) else given

    @model_validator(mode="after")
    def _units(self) -> Self:
        if not 0 < self.permeability.range[0] < 20:
            raise ValueError("permeability's range multiplies the aquifer's permeability, as in [0.5, 2.5]")
        if not self.porosity.range[0] <= 0 <= self.porosity.range[1]:
            raise ValueError(
                "porosity's range is added to the aquifer's porosity, so it holds 0, as in [-0.05, 0.05]"
            )
        low, high = self.temperature.range
        if 0 < high < 1:
            raise ValueError("temperature's range is a gradient in C/km, as in [34, 43]")
        if not (low < self.median_gradient < high or low == self.median_gradient == high):
            raise ValueError(f"gradient must lie inside temperature's range, {low:g} to {high:g} C/km")
        for name in ("porosity", "pressure"):
            if max(map(abs, getattr(self, name).range)) >= 1:
                raise ValueError(f"{name}'s range is a fraction, as in [-0.05, 0.05], not in percent")
        return self


class Monitor(Section):
    """One instrument: at (x, y), or else at every injector. `plume` is a map of the whole site."""

    quantity: Literal["saturation", "pressure", "plume"] = "saturation"
    x: Number | None = None
    y: Number | None = None
    noise: NotNegative | None = None
    until: Positive | None = None

    @model_validator(mode="after")
    def _placed(self) -> Self:
        if (self.x is None) != (self.y is None) or (self.quantity == "plume" and self.x is not None):
            raise ValueError("give both x and y for a well, and neither for a plume map")
        return self


class DecisionSettings(Section):
    """Illustrative prices in EUR a tonne, and what may be chosen when injection ends."""

    extra_years: tuple[Annotated[Positive, Field(le=1000)], ...] = (10.0, 20.0)
    credit: NotNegative = 80.0
    cost: NotNegative = 15.0
    penalty: NotNegative = 20.0
    leakage_limit: NotNegative | None = None
    max_chance: Share = 0.1


class Settings(Section):
    name: str | None = None
    members: int = Field(200, ge=30)
    seed: int = Field(0, ge=0, lt=2**63)
    variance_retained: Number = Field(0.9, gt=0, le=1)
    mda_iterations: int = Field(4, ge=1, le=1000)
    noise_level: Number = Field(0.1, ge=0, le=5)
    migration_years: Annotated[Positive, Field(le=100_000)] = 3000.0
    surveys: int = Field(8, ge=1, le=200)
    observations: Source | None = None
    store: str | None = None
    aquifer: AquiferSettings = AquiferSettings()
    fluids: FluidSettings = FluidSettings()
    wells: tuple[WellSettings, ...] = Field((WellSettings(),), min_length=1)
    prior: PriorSettings = PriorSettings()
    monitoring: tuple[Monitor, ...] = Field((Monitor(),), min_length=1)
    decision: DecisionSettings = DecisionSettings()
    tables: TableSettings | None = None

    @field_validator("members")
    @classmethod
    def _fits_in_memory(cls, members: int) -> int:
        if members > MAX_MEMBERS:
            raise ValueError(
                f"{members:,} is above the limit of {MAX_MEMBERS:,}: at Utsira's size they would need about "
                f"{members * 4e4 / 1e9:,.0f} GB of memory and {members * 3e5 / 1e9:,.0f} GB of disk"
            )
        return members

    @field_validator(*PARAMETERS, mode="before")
    @classmethod
    def _is_a_number(cls, value: Any) -> Any:
        if isinstance(value, bool):
            raise ValueError("it must be a number, not true or false")
        return value

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.tables and (self.aquifer != AquiferSettings() or self.observations):
            raise ValueError("[tables] stands in place of [aquifer] and its observations: give one of them")
        return self


def read_settings(path: Path) -> Settings:
    try:
        return make_settings(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValueError as error:
        hint = ' Write paths with "/", or in single quotes.' * (
            "hex" in str(error) or "Unescaped" in str(error)
        )
        raise ValueError(f"{path}: {error}{hint}") from None


def override(settings: Settings, parameters: dict[str, Any]) -> Settings:
    """Apply parameters, which may be text. None keeps the study's value."""
    for name in parameters.keys() - PARAMETERS:
        raise ValueError(f"There is no parameter {name!r}. {_suggest(name, list(PARAMETERS))}")
    changes = {name: value for name, value in parameters.items() if value is not None}
    return make_settings(dict(settings) | changes)


def make_settings(values: dict[str, Any]) -> Settings:
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        problems = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        raise ValueError(_explain(problems[0])) from None


def _explain(problem: Any) -> str:
    keys, path = list(Settings.model_fields), []
    section: Any = Settings
    for part in problem["loc"]:
        if isinstance(part, int):
            path.append(str(part + 1))
        elif section and part in section.model_fields:
            path.append(part)
            section = _section_in(section.model_fields[part].annotation)
            keys = list(section.model_fields) if section else []
    place = ".".join(path)
    if problem["type"] == "extra_forbidden":
        key = problem["loc"][-1]
        if path and key in Settings.model_fields and key != "name":
            return f"{key!r} stands inside [{place}]. Move it to the top of the file, above every [section]."
        return f"There is no setting {key!r}{f' in [{place}]' if path else ''}. {_suggest(key, keys)}"
    if problem["type"] == "value_error":
        return f"{place}{': ' if path else ''}{str(problem['ctx']['error']).rstrip('.')}."
    if problem["type"] == "missing":
        return f"{place} is missing."
    if problem["type"] == "tuple_type" and isinstance(problem["input"], dict):
        return f"Write [[{place}]], in double brackets, above each one."
    if problem["type"] == "model_type":
        return (
            f"{place} is {problem['input']!r}, but must be a table with some of the keys {', '.join(keys)}."
        )
    rule = f"It must be {PARAMETERS[place]}" if place in PARAMETERS else problem["msg"]
    return f"{place} is {problem['input']!r}. {rule}."


def _section_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_section_in, get_args(annotation))), None)


def _suggest(word: str, known: list[str]) -> str:
    close = difflib.get_close_matches(word.lower(), known, n=1, cutoff=0.7)
    return f"Did you mean {close[0]!r}?" if close else f"The choices are {', '.join(known)}."
