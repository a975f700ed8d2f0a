"""Which file holds a table, which part of it is wanted, and how to read it."""

from datetime import date, datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, field_validator, model_validator

from belkit.io.names import matches

Moment = float | datetime | date
# One row per run, one row of inputs per run, or a single set of values such as the observations.
Kind = Literal["ensemble", "parameters", "single"]


class Source(BaseModel):
    """A table in a study file: a path, or an inline table of these keys. docs/own-data.md explains them."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    path: str | None = None
    # What to take.
    sheet: str | None = None
    variable: tuple[str, ...] = ()
    quantities: tuple[str, ...] = ()
    where: dict[str, float | str] = {}
    member: int | str | None = None
    start: Moment | None = None
    after: Moment | None = None
    end: Moment | None = None
    # Labels that the file lacks.
    names: tuple[str, ...] | str | None = None
    times: tuple[Moment, ...] | str | None = None
    axes: tuple[Literal["member", "time", "quantity"], ...] = ()
    unit: str | None = None
    # Answers to what the file leaves open.
    member_column: str | None = None
    time_column: str | None = None
    header: bool | None = None
    split_names: bool = True
    decimal: Literal[".", ","] | None = None
    date_format: str | None = None
    encoding: str = "utf-8-sig"
    missing: tuple[float, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _just_a_path(cls, given: Any) -> Any:
        return given if isinstance(given, dict | Source) else {"path": str(given)}

    @field_validator("variable", "quantities", "missing", mode="before")
    @classmethod
    def _one_or_many(cls, given: Any) -> Any:
        return given if isinstance(given, list | tuple) else [given]

    @field_validator("time_column", mode="before")
    @classmethod
    def _date_and_clock(cls, given: Any) -> Any:
        return " + ".join(map(str, given)) if isinstance(given, list | tuple) else given

    def names_column(self, header: str) -> bool:
        """Whether `quantities` has this name in full, rather than a pattern that fits it."""
        return any(matches(header, name) for name in self.quantities if not set(name) & set("*?"))

    def wants(self, quantity: str) -> bool:
        return not self.quantities or self.asks_for(quantity)

    def asks_for(self, quantity: str) -> bool:
        return any(matches(quantity, pattern) for pattern in self.quantities)
