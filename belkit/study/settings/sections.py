"""The study file's settings: what is monitored, forecast and decided, with built-in values and allowed ranges."""

from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainValidator, field_validator, model_validator

from belkit.io.source import Source
from belkit.study.settings.dates import MAX_YEARS
from belkit.study.settings.distributions import find_uncertain, parse_all
from belkit.study.settings.site import Number, Section, Shape, SiteSettings
from belkit.study.settings.tables import TableSettings

MAX_MEMBERS, MAX_TIMES = 200_000, 10_000
# The notebooks' own parameters, with the allowed range in words.
PARAMETERS = {
    "members": f"a whole number from 30 to {MAX_MEMBERS:,}",
    "seed": "a whole number, 0 or more",
    "variance_retained": "a fraction above 0 and at most 1",
    "mda_iterations": "a whole number from 1 to 1,000",
    "noise_level": "a fraction of the prior's spread, from 0 to 5",
}
_NEED_AN_AQUIFER = {*SiteSettings.model_fields, "migration_years", "surveys"}
_NEED_A_SIMULATOR = {"monitoring", "forecasts", "decision", "observations", "start_date", "resimulate"}

Positive = Annotated[Number, Field(gt=0)]
NotNegative = Annotated[Number, Field(ge=0)]
Year = Annotated[Number, Field(ge=0, le=MAX_YEARS)]
OneOrMore = BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given])


class DrinkingWater(Section):
    """The deepest drinking water: its depth (m), density (kg/m3) and pressure, and the storage aquifer's (MPa)."""

    depth: NotNegative
    density: Annotated[Number, Field(gt=900)] = 1000.0
    pressure: Positive | None = None
    aquifer_pressure: Positive | None = None

    @model_validator(mode="after")
    def _both_or_neither(self) -> Self:
        if (self.pressure is None) != (self.aquifer_pressure is None):
            raise ValueError("give both pressure and aquifer_pressure, or neither if both are hydrostatic")
        return self


class Entry(Section):
    """A quantity at places and times. docs/quantities.md says which keys each quantity takes."""

    quantity: str
    name: str | None = Field(None, min_length=1)
    times: Annotated[tuple[Year, ...], OneOrMore, Field(min_length=1, max_length=MAX_TIMES)] | None = None
    every: Positive | None = None
    until: Annotated[Year, Field(gt=0)] | None = None
    x: Number | None = None
    y: Number | None = None
    well: str | None = None
    line: Shape = None
    polygon: Shape = None
    drinking_water: DrinkingWater | None = None
    threshold: NotNegative | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.x is None) != (self.y is None):
            raise ValueError("give both x and y, or neither for the injectors")
        if any(find_uncertain(self)):
            raise ValueError("a line or polygon cannot be uncertain. Give its points, or one file")
        if self.times and self.every:
            raise ValueError("give times or every, not both")
        if self.times and len(set(self.times)) < len(self.times):
            raise ValueError(f"times has year {max(self.times, key=self.times.count):g} twice")
        return self


class Monitor(Entry):
    """One instrument. `noise`, `offset` and `drift` (a year) are standard deviations in the quantity's unit."""

    quantity: str = "saturation"
    noise: NotNegative | None = None
    baseline: Number | None = None
    error_years: NotNegative | None = None
    drift: NotNegative | None = None
    offset: NotNegative | None = None
    observations: Annotated[tuple[str, ...], OneOrMore] | None = None
    surveyed: Shape = None
    error_length: Positive | None = None


class ForecastSettings(Entry):
    """One forecast. `edge_error` (m) is how far the true outline may lie from a simulated one."""

    edge_error: NotNegative | None = None


class WellChange(Section):
    """What an alternative does to the well of this name, or the well that it adds."""

    name: str
    x: Number | None = None
    y: Number | None = None
    rate: NotNegative | None = None

    @model_validator(mode="after")
    def _says_what(self) -> Self:
        if (self.x is None) != (self.y is None) or (self.x is None and self.rate is None):
            raise ValueError("give a rate, or both x and y, or all three")
        return self


class AlternativeSettings(Section):
    """From the decision's year: Mt a year in all, for so many years. For another simulator: its parameters."""

    name: str | None = None
    rate: NotNegative | None = None
    years: Annotated[NotNegative, Field(le=1000)] | None = None
    wells: tuple[WellChange, ...] = ()
    parameters: dict[str, Any] = Field(default_factory=dict)

    @field_validator("parameters")
    @classmethod
    def _certain(cls, parameters: dict[str, Any]) -> dict[str, Any]:
        if any(isinstance(value, dict) for value in parameters.values()):
            raise ValueError("an alternative sets plain values or lists, not distributions")
        return parameters


class DecisionSettings(Section):
    """What may be chosen, illustrative prices in EUR a tonne, and the limits."""

    year: Year | None = None
    extra_years: tuple[Annotated[Positive, Field(le=1000)], ...] = (10.0, 20.0)
    alternatives: tuple[AlternativeSettings, ...] = ()
    credit: NotNegative = 80.0
    cost: NotNegative = 15.0
    penalty: NotNegative = 20.0
    value: str | None = None
    leakage_limit: NotNegative | None = None
    limits: dict[str, Number] = Field(default_factory=dict)
    max_chance: Number = Field(0.1, ge=0, le=1)


class Settings(SiteSettings):
    name: str | None = None
    members: int = Field(200, ge=30)
    seed: int = Field(0, ge=0, lt=2**63)
    variance_retained: Number = Field(0.9, gt=0, le=1)
    mda_iterations: int = Field(4, ge=1, le=1000)
    noise_level: Number = Field(0.1, ge=0, le=5)
    resimulate: bool = False
    rehearse: bool = False
    start_date: date | None = None
    migration_years: Annotated[Year, Field(gt=0)] = 3000.0
    surveys: int = Field(8, ge=1, le=200)
    observations: Source | None = None
    store: str | None = None
    download: str | None = None
    monitoring: tuple[Monitor, ...] = (Monitor(),)
    forecasts: tuple[ForecastSettings, ...] = ()
    decision: DecisionSettings = DecisionSettings()
    simulator: str | None = None
    simulator_inputs: Annotated[tuple[str, ...], OneOrMore] = ()
    drop_failed: bool = False
    member_timeout: Positive | None = None
    parameters: dict[str, Annotated[Any, PlainValidator(parse_all)]] = Field(default_factory=dict)
    tables: TableSettings | None = None

    @property
    def kind(self) -> Literal["aquifer", "simulator", "tables"]:
        return "tables" if self.tables else "simulator" if self.simulator else "aquifer"

    @property
    def unused(self) -> dict[str, str]:
        """The keys that this kind of study has no use for, each with the reason."""
        own = {"simulator", "simulator_inputs", "parameters", "drop_failed", "member_timeout"}
        keys, reason = {
            "tables": (
                _NEED_AN_AQUIFER | _NEED_A_SIMULATOR | own,
                "[tables] brings a finished ensemble, with its own data and forecasts",
            ),
            "simulator": (_NEED_AN_AQUIFER, "another simulator gets only what is under [parameters]"),
            "aquifer": (own, 'it serves another simulator, as in simulator = "model.py:run"'),
        }[self.kind]
        return dict.fromkeys(keys, reason)

    @property
    def is_the_papers(self) -> bool:
        """Whether the well, the data and the forecast are the published study's, on Utsira or its stand-in."""
        built_in = (
            "wells",
            "faults",
            "legacy_wells",
            "monitoring",
            "forecasts",
            "migration_years",
            "observations",
        )
        same = all(getattr(self, key) == Settings.model_fields[key].default for key in built_in)
        return same and not (self.tables or self.simulator)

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
    def _nothing_ignored(self) -> Self:
        for key in sorted(self.model_fields_set & self.unused.keys()):
            raise ValueError(f"{key} would be ignored, since {self.unused[key]}. Remove one of them")
        if self.simulator and not any(find_uncertain(self.parameters)):
            raise ValueError("All members would be alike. Give a distribution under [parameters]")
        if self.decision.value and {"credit", "cost", "penalty"} & self.decision.model_fields_set:
            raise ValueError("Prices would be ignored, since the simulator gives the value itself")
        return self
