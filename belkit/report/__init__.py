"""Results in words, tables and files. After `import belkit as bk`, each is `bk.report.NAME`."""

from belkit.report.decision import advice_in_words, decision_table, value_in_words, worth_in_words
from belkit.report.exports import export
from belkit.report.opening import answer, grid_error, method_in_words
from belkit.report.permit import area_of_review, arrivals, capacity
from belkit.report.sentences import (
    band,
    comparison,
    conformance_in_words,
    describe,
    drivers,
    enough_members,
    forecast_in_words,
    number,
    origin,
    overlap,
    parameters_table,
    trust_in_words,
    verdict,
)
from belkit.report.setting import case, edges

__all__ = [
    "advice_in_words",
    "answer",
    "area_of_review",
    "arrivals",
    "band",
    "capacity",
    "case",
    "comparison",
    "conformance_in_words",
    "decision_table",
    "describe",
    "drivers",
    "edges",
    "enough_members",
    "export",
    "forecast_in_words",
    "grid_error",
    "method_in_words",
    "number",
    "origin",
    "overlap",
    "parameters_table",
    "trust_in_words",
    "value_in_words",
    "verdict",
    "worth_in_words",
]
