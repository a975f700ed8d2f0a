"""Summary files of Eclipse and OPM Flow."""

from pathlib import Path

import numpy as np
import pandas as pd

from belkit.io.layouts import Rows
from belkit.io.names import find, no_such, with_unit
from belkit.io.sheets import NoRows
from belkit.io.source import Source
from belkit.io.times import unit_of_time

_CLOCKS = ("TIME", "YEARS", "DAY", "MONTH", "YEAR")


def read_summary(path: Path, source: Source) -> Rows:
    """One run at its report steps, by date, or by TIME or YEARS if `source.time_column` says so."""
    try:
        import resfo_utilities as resfo
    except ImportError as error:
        raise ValueError("summary files need an extra package: pip install resfo-utilities.") from error

    try:
        reader = resfo.SummaryReader(case_path=path)
        keywords, values = reader.summary_keywords, np.array(list(reader.values()), dtype=float)
    except (resfo.InvalidSummaryError, OSError) as error:
        raise ValueError(f"it is not a whole pair of SMSPEC and UNSMRY files ({error}).") from error
    clocks = {k.summary_variable: i for i, k in enumerate(keywords) if k.summary_variable in _CLOCKS[:2]}
    if not len(values) or "TIME" not in clocks:
        raise NoRows("it has no report steps. Run this member again, or remove its files.")

    nx, ny, _ = reader.dimensions or (None, None, None)
    columns = {}
    for i, k in enumerate(keywords):
        try:
            name = resfo.make_summary_key(
                k.summary_variable, k.number, k.name, nx, ny, k.lgr_name, k.li, k.lj, k.lk
            )
        except resfo.InvalidSummaryKeyError:
            continue  # a slot for a well that was never opened
        if name not in _CLOCKS:
            columns[with_unit(name, k.unit)] = i
    wanted = {name: i for name, i in columns.items() if source.wants(name)}
    if not wanted:
        raise no_such("vector", "".join(source.quantities[:1]), columns)

    choice = find("time", source.time_column or "DATE", ["DATE", *clocks])
    clock = clocks.get(choice, clocks["TIME"])
    time, unit = values[:, clock], unit_of_time(keywords[clock].unit or "")
    if choice == "DATE":
        seconds = (time * (3600 if unit == "hours" else 86400)).round()
        time, unit = np.datetime64(reader.start_date, "us") + seconds.astype("timedelta64[s]"), ""
    return Rows(
        pd.DataFrame(values[:, list(wanted.values())], columns=list(wanted)), time=time, time_unit=unit
    )
