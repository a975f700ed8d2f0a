"""The terms of the decision: what is read of each alternative, what that is worth, and which limits it must keep."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from belkit.io.names import no_such
from belkit.study.forward.model import ForwardModel, Request
from belkit.study.quantities.catalogue import quantities_of
from belkit.study.quantities.outputs import Output, make_output
from belkit.study.settings.sections import DecisionSettings, Entry


@dataclass(frozen=True)
class Limit:
    """The sum of some `measures` may not exceed `value`.

    name: as in decision.csv. meaning: in words. key: where the study file sets it, if anywhere.
    """

    name: str
    measures: tuple[str, ...]
    value: float
    unit: str
    meaning: str
    key: str | None

    def of(self, outcomes: Any) -> Any:
        """The limited value, from outcomes by measure."""
        first, *others = (outcomes[measure] for measure in self.measures)
        return sum(others, first)


@dataclass(frozen=True, eq=False)
class Terms:
    """A measure is the highest value of its outputs: a series at the end, or a limited forecast as "highest NAME".

    `escapes` are the measures of CO2 that has left the aquifer, if they are read.
    """

    measures: dict[str, list[Output]]
    escapes: tuple[str, ...]

    @classmethod
    def of(
        cls, decision: DecisionSettings, forecasts: list[Output], model: ForwardModel, folder: Path
    ) -> "Terms":
        quantities = quantities_of(model)
        priced = "injected" in model.offers or (decision.alternatives and not decision.value)
        escapes = model.escapes if priced or decision.leakage_limit is not None else ()
        masses = ["injected", *escapes] if escapes else []
        names = [decision.value] if decision.value and model.series else []
        measures = {}
        for name in [*names, *masses, *model.offers & {"fracture_ratio"}]:
            try:
                output = make_output(Entry(quantity=name), quantities, model, folder)
            except ValueError as error:
                raise ValueError(f"The decision needs {name}, but {error}") from None
            if name in masses and output.quantity.unit not in ("", "Mt"):
                raise ValueError(
                    f"Prices and leakage_limit need {name} in Mt, but it is in {output.quantity.unit}."
                )
            measures[name] = [replace(output, times=np.array([model.end]))]
        for name in decision.limits:
            limited = [each for each in forecasts if each.name in (name, f"{name} area")]
            limited = [each for each in limited if each.name == name] or limited
            if not limited:
                raise ValueError(
                    f"Under decision.limits, {no_such('forecast', name, [f.name for f in forecasts])}"
                )
            measures[f"highest {name}"] = [each.highest() for each in limited]
        return cls(measures, escapes)

    @property
    def requests(self) -> list[Request]:
        return [output.request for outputs in self.measures.values() for output in outputs]

    def read(self, runs: xr.Dataset) -> pd.DataFrame:
        """Members in rows, and measures in columns."""

        def highest(outputs: list[Output]) -> np.ndarray:
            return np.hstack([each.values(runs).reshape(runs.sizes["member"], -1) for each in outputs]).max(
                axis=1
            )

        values = {name: highest(outputs) for name, outputs in self.measures.items()}
        return pd.DataFrame(values, runs.indexes["member"], dtype=float)

    def limits(self, decision: DecisionSettings) -> list[Limit]:
        """Those that the study states, and the fracture pressure."""
        limits = []
        for name, value in decision.limits.items():
            unit = self.measures[f"highest {name}"][0].quantity.unit.strip("-")
            limits.append(Limit(name, (f"highest {name}",), value, unit, f"“{name}”", f"limits.{name}"))
        if decision.leakage_limit is not None:
            meaning = "CO₂ that has left the aquifer"
            limits.append(
                Limit("leakage_limit", self.escapes, decision.leakage_limit, "Mt", meaning, "leakage_limit")
            )
        if "fracture_ratio" in self.measures and not decision.value:
            limits.append(
                Limit("fracture pressure", ("fracture_ratio",), 1.0, "", "the fracture pressure", None)
            )
        taken = [limit.name for limit in limits]
        return [
            replace(each, name=f"decision.{each.key}") if each.key and taken.count(each.name) > 1 else each
            for each in limits
        ]

    def lost(self, outcomes: pd.DataFrame) -> pd.DataFrame:
        """Mt (samples, alternatives) that leave over the boundary or up a legacy well."""
        injected = outcomes["injected"]
        escaped = sum(outcomes[name].to_numpy() for name in self.escapes)
        return _like(injected, np.minimum(escaped, injected.to_numpy()))

    def value(self, decision: DecisionSettings, outcomes: pd.DataFrame) -> pd.DataFrame:
        """Million EUR: a credit on what stays, less a cost on what was injected and a penalty on what leaks.

        Another simulator may give the value itself. One that has limits but nothing to choose has no value.
        """
        if decision.value:
            return outcomes[decision.value]
        if not self.escapes:
            return outcomes[next(iter(self.measures))] * 0
        frame = self.lost(outcomes)
        injected, lost = outcomes["injected"].to_numpy(), frame.to_numpy()
        return _like(
            frame, decision.credit * (injected - lost) - decision.cost * injected - decision.penalty * lost
        )


def _like(labelled: Any, values: np.ndarray) -> Any:
    """The values with a frame's or series' labels. Sums on bare arrays keep the sliders quick."""
    return type(labelled)(values, *labelled.axes, copy=False)
