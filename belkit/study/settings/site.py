"""The sections of a study file that describe the site. Any physical number in them may be a distribution."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationInfo,
    field_validator,
    model_validator,
)

from belkit.flow.aquifer import Aquifer
from belkit.flow.fluids import Fluids
from belkit.flow.wells import Well
from belkit.io.atlas import is_utsira
from belkit.io.source import Source
from belkit.study.settings.distributions import (
    Distribution,
    find_uncertain,
    is_number,
    options,
    parse_all,
    substitute,
)

# The built-in well, near the southern tip of Utsira.
WELL_X, WELL_Y = 448_017.0, 6_442_186.0


def _uncertain(given: Any, info: ValidationInfo) -> float | Distribution:
    given = parse_all(given, info)
    if not all(is_number(each) or isinstance(each, Distribution) for each in options(given)):
        raise ValueError(f"{given!r} must be a number, or a distribution such as {{ uniform = [0.1, 0.3] }}")
    return given if isinstance(given, Distribution) else float(given)


def _uncertain_or_endless(given: Any, info: ValidationInfo) -> float | Distribution:
    return given if given == np.inf else _uncertain(given, info)


def _one_or_several(given: Any, info: ValidationInfo) -> Any:
    if isinstance(given, list | tuple):
        return tuple(_uncertain(each, info) for each in given)
    return _uncertain(given, info)


def _number_or_file(given: Any, info: ValidationInfo) -> Any:
    """A number, a distribution, a file, or a choice among files."""
    if isinstance(given, str):
        return float(given) if given.replace(".", "", 1).isdecimal() else given
    return parse_all(given, info) if isinstance(given, dict) else _uncertain(given, info)


def _shape(given: Any, info: ValidationInfo) -> Any:
    """Points as a tuple, a file, or a choice among files. The shapes' reader judges them."""
    if isinstance(given, list | tuple):
        given = tuple(_shape(each, info) for each in given)
    given = parse_all(given, info)
    if any(find_uncertain(given)) and not all(isinstance(each, str) for each in options(given)):
        raise ValueError("points cannot be uncertain. For a fault, give a choice among files")
    return given


Number = Annotated[float, Field(allow_inf_nan=False)]
Uncertain = Annotated[Any, PlainValidator(_uncertain)]
OneOrSeveral = Annotated[Any, PlainValidator(_one_or_several)]
NumberOrMap = Annotated[Any, PlainValidator(_number_or_file)]
Shape = Annotated[Any, PlainValidator(_shape)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class AquiferSettings(Section):
    top: NumberOrMap = None
    thickness: NumberOrMap = None
    base: NumberOrMap = None
    formation: str | None = None
    atlas: str | None = None
    porosity: NumberOrMap = 0.2112
    permeability: NumberOrMap = 1000.0
    compressibility: Uncertain = Aquifer.compressibility
    fracture_gradient: Uncertain = Aquifer.fracture_gradient
    closed: tuple[tuple[float, float, float, float], ...] = ()
    beyond: Annotated[Any, PlainValidator(_uncertain_or_endless)] = np.inf
    open_holes: bool = False
    coarsen: int = Field(1, ge=1)
    refine: int | None = Field(None, ge=1)
    order: int = Field(2, ge=1, le=2)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.top is not None and not all(isinstance(each, str) for each in options(self.top)):
            raise ValueError("top is a map's file, or a choice among files")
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
        own_site = self.top or (self.formation and not is_utsira(self.formation))
        if own_site and not {"porosity", "permeability"} <= self.model_fields_set:
            raise ValueError(
                "state this aquifer's porosity (a fraction) and permeability (mD), as numbers or maps. "
                "Utsira's are porosity = 0.2112 and permeability = 1000"
            )
        return self


class FluidSettings(Section):
    """CO2's three properties come from its temperature and pressure unless they are given."""

    brine_density: Uncertain = Fluids.brine_density
    brine_viscosity: Uncertain = Fluids.brine_viscosity
    brine_compressibility: Uncertain = Fluids.brine_compressibility
    residual_brine: Uncertain = Fluids.residual_brine
    residual_co2: Uncertain = Fluids.residual_co2
    dissolution_rate: Uncertain = Fluids.dissolution_rate
    solubility: Uncertain = Fluids.solubility
    entry_pressure: Uncertain = Fluids.entry_pressure
    pore_size_index: Uncertain = Fluids.pore_size_index
    corey_exponents: OneOrSeveral = Fluids.corey_exponents
    co2_density: Uncertain = None
    co2_viscosity: Uncertain = None
    co2_compressibility: Uncertain = None

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in self if value is not None}

    @model_validator(mode="after")
    def _plausible(self) -> Self:
        Fluids(**substitute(self, {}).given)
        for name, switch in (
            ("solubility", "dissolution_rate"),
            ("pore_size_index", "entry_pressure"),
            ("corey_exponents", "entry_pressure"),
        ):
            if not getattr(self, switch) and any(find_uncertain(getattr(self, name))):
                raise ValueError(f"an uncertain {name} would be ignored, since {switch} is 0")
        return self


class WellSettings(Section):
    """With a `history`, the rate and years are the plan that follows it."""

    name: str | None = Field(None, min_length=1)
    x: Uncertain = WELL_X
    y: Uncertain = WELL_Y
    rate: OneOrSeveral = 10.0
    years: OneOrSeveral = 40.0
    start: Uncertain = 0.0
    factor: Uncertain = 1.0
    unit: Literal["Mt", "million m3"] = "Mt"
    radius: Uncertain = Well.radius
    skin: Uncertain = Well.skin
    history: Source | None = None

    @model_validator(mode="before")
    @classmethod
    def _plan_follows_history(cls, given: Any) -> Any:
        if not (isinstance(given, dict) and given.get("history")):
            return given
        if "start" in given:
            raise ValueError("start would be ignored, since the plan starts where the history ends")
        if ("rate" in given) != ("years" in given):
            raise ValueError("a plan after a history needs both rate and years")
        return {"rate": (), "years": ()} | given


class FaultSettings(Section):
    line: Shape
    multiplier: Uncertain


class LegacyWellSettings(Section):
    name: str | None = Field(None, min_length=1)
    x: Uncertain
    y: Uncertain
    radius: Uncertain = 0.15
    permeability: Uncertain
    length: Uncertain = 100.0


class AboveSettings(Section):
    """The aquifer that legacy wells lead to."""

    thickness: Uncertain
    porosity: Uncertain
    permeability: Uncertain


class FieldSettings(Section):
    """99.7% of the cells' values lie in `range`; `mean_share` of their variance is the field's uncertain mean."""

    range: tuple[Number, Number]
    length: OneOrSeveral = None
    azimuth: Uncertain = 0.0
    mean_share: Uncertain = 0.5
    known: tuple[tuple[Number, Number, Number], ...] = ()

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.range[0] > self.range[1]:
            raise ValueError("a range is [low, high]")
        lengths = self.length if isinstance(self.length, tuple) else (self.length,)
        if self.length is not None and not 1 <= len(lengths) <= 2:
            raise ValueError("length is one number of metres, or [along the azimuth, across it]")
        if self.azimuth and len(lengths) < 2:
            raise ValueError("an azimuth needs two lengths, as in length = [4000, 1000]")
        return self


class PriorSettings(Section):
    caprock: FieldSettings | None = FieldSettings(range=(-15, 15), mean_share=0)
    thickness: FieldSettings | None = None
    porosity: FieldSettings | None = FieldSettings(range=(-0.05, 0.05))
    permeability: FieldSettings | None = FieldSettings(range=(0.5, 2.5))
    temperature: FieldSettings | None = FieldSettings(range=(34, 43))
    pressure: FieldSettings | None = FieldSettings(range=(-0.2, 0.2))
    rock_correlation: Uncertain = 0.7
    gradient: Uncertain = None
    seabed_depth: Uncertain = 100.0
    seabed_temperature: Uncertain = 7.0
    relief: Uncertain = 1.0
    relief_length: Uncertain = 500.0

    @property
    def median_gradient(self) -> Any:
        """C/km: as given, or the North Sea's with the built-in range, or the middle of the user's range."""
        if self.gradient is not None:
            return self.gradient
        if self.temperature is None or self.temperature.range == (34, 43):
            return 35.6
        return sum(self.temperature.range) / 2

    @field_validator(
        "caprock", "thickness", "porosity", "permeability", "temperature", "pressure", mode="before"
    )
    @classmethod
    def _fill_in(cls, given: Any, info: Any) -> Any:
        built_in = cls.model_fields[info.field_name].default or FieldSettings(range=(0.8, 1.25))
        if isinstance(given, bool):
            return built_in if given else None
        return built_in.model_dump(exclude_unset=True) | given if isinstance(given, dict) else given

    @model_validator(mode="after")
    def _rock_has_one_grain(self) -> Self:
        """Porosity and permeability share a part of their pattern, which can have only one shape."""
        if not (self.porosity and self.permeability and self.rock_correlation):
            return self
        both = self.porosity, self.permeability
        grains = {(field.length, field.azimuth) for field in both if field.length is not None}
        if len(grains) > 1:
            raise ValueError(
                "porosity and permeability go together, so they cannot differ in length or azimuth. "
                "Give those for one of them, which sets both, or set rock_correlation = 0"
            )
        return self

    @model_validator(mode="after")
    def _medians_plausible(self) -> Self:
        substitute(self, {}).check()
        if isinstance(self.rock_correlation, Distribution) and not (self.porosity and self.permeability):
            raise ValueError("rock_correlation would be ignored, since one of its two fields is off")
        return self

    def check(self) -> None:
        """Refuse drawn values that make no sense, and ranges in the wrong unit."""
        for name, field in (("permeability", self.permeability), ("thickness", self.thickness)):
            if field and not 0 < field.range[0] < 20:
                raise ValueError(f"{name}'s range multiplies the aquifer's {name}, as in [0.5, 2.5]")
        if self.porosity and not self.porosity.range[0] <= 0 <= self.porosity.range[1]:
            raise ValueError("porosity's range is added to the aquifer's, so it holds 0, as in [-0.05, 0.05]")
        for name, field in (("porosity", self.porosity), ("pressure", self.pressure)):
            if field and max(map(abs, field.range)) >= 1:
                raise ValueError(f"{name}'s range is a fraction, as in [-0.05, 0.05], not in percent")
        if self.temperature:
            low, high = self.temperature.range
            if 0 < high < 1:
                raise ValueError("temperature's range is a gradient in C/km, as in [34, 43]")
            if not (low < self.median_gradient < high or low == self.median_gradient == high):
                raise ValueError(f"gradient must lie inside temperature's range, {low:g} to {high:g} C/km")
        if abs(self.rock_correlation) > 1:
            raise ValueError("rock_correlation lies between -1 and 1")
        for name in "seabed_depth", "seabed_temperature", "gradient", "relief", "relief_length":
            if (getattr(self, name) or 0) < 0:
                raise ValueError(f"{name} must be zero or more")
        for field in (part for _, part in self if isinstance(part, FieldSettings)):
            if not 0 <= field.mean_share <= 1:
                raise ValueError("a field's mean_share lies between 0 and 1")
            if field.length is not None and np.min(field.length) <= 0:
                raise ValueError("a field's length is in metres and above 0")


class SiteSettings(Section):
    aquifer: AquiferSettings = AquiferSettings()
    fluids: FluidSettings = FluidSettings()
    wells: tuple[WellSettings, ...] = Field((WellSettings(),), min_length=1)
    faults: tuple[FaultSettings, ...] = ()
    legacy_wells: tuple[LegacyWellSettings, ...] = ()
    above: AboveSettings | None = None
    prior: PriorSettings = PriorSettings()

    @model_validator(mode="after")
    def _wells_fit_together(self) -> Self:
        for section in self.wells, self.legacy_wells:
            names = [well.name for well in section if well.name]
            if len(set(names)) < len(names):
                raise ValueError(
                    f"Two wells are called {max(names, key=names.count)!r}. Give each its own name"
                )
        if self.above and not self.legacy_wells:
            raise ValueError("[above] would be ignored, since no legacy well leads to it")
        return self
