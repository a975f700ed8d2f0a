"""Write results as tidy CSV and NetCDF, in which users' names stay plain text."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr


def write_csv(frame: pd.DataFrame, path: str | Path) -> None:
    """Write a table, with its index if that has a name. No text in it can run as a spreadsheet's formula."""
    if any(name is not None for name in frame.index.names):
        frame = frame.reset_index()
    safe = frame.copy(deep=False)
    for i, dtype in enumerate(frame.dtypes):
        if dtype.kind not in "iufbMm":
            codes, distinct = pd.factorize(frame.iloc[:, i])
            safe.isetitem(i, np.array([*map(_plain, distinct), None], dtype=object)[codes])
    safe = safe.rename(columns=_plain)
    # The byte-order mark makes Excel show "CO₂" and "µ" as written.
    ascii_only = all(str(text).isascii() for text in _texts(safe))
    safe.to_csv(path, index=False, encoding="utf-8" if ascii_only else "utf-8-sig")


def _texts(frame: pd.DataFrame) -> list[Any]:
    words = frame.select_dtypes(exclude=["number", "bool", "datetime", "timedelta"])
    return [*frame.columns, *(text for _, column in words.items() for text in column.unique())]


def _plain(cell: Any) -> Any:
    """Text with an apostrophe before what would start a formula, also where ; or a tab would split it."""
    if not isinstance(cell, str) or re.fullmatch(r"[-+]?\d+\.?\d*([eE][-+]?\d+)?", cell):
        return cell
    return re.sub(r"(^|[;\t\r\n])(?=[\s\"]*[-=+@＝＋－＠])", r"\1'", cell)


def export_samples(samples: dict[str, pd.DataFrame], folder: str | Path) -> None:
    """Write each method's samples (sample, (quantity, time)) to forecasts.csv and forecasts.nc.

    The CSV has the columns method, sample, quantity, time and value. The NetCDF has one variable,
    forecast (forecaster, sample, quantity, time), so that users' names are labels and never variable
    names. It is NaN where a method has fewer samples or a quantity lacks a time.
    """
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    tidy = pd.concat([_tidy(method, frame) for method, frame in samples.items()], ignore_index=True)
    write_csv(tidy, folder / "forecasts.csv")

    dims = ["method", "sample", "quantity", "time"]
    codes, labels = zip(
        *(pd.factorize(tidy[dim], sort=dim == "time", use_na_sentinel=False) for dim in dims), strict=True
    )
    cube = np.full([len(each) for each in labels], np.nan)
    cube[codes] = tidy["value"]
    forecast = xr.DataArray(cube, dict(zip(dims, map(np.asarray, labels), strict=True)), dims, "forecast")
    forecast = forecast.rename(method="forecaster")  # .sel() has an argument named method
    forecast.encoding = {"zlib": True, "complevel": 1}
    forecast.to_netcdf(folder / "forecasts.nc", engine="h5netcdf")


def _tidy(method: str, frame: pd.DataFrame) -> pd.DataFrame:
    count, width = frame.shape
    return pd.DataFrame(
        {
            "method": method,
            "sample": np.repeat(np.arange(count), width),
            "quantity": np.tile(frame.columns.get_level_values(0).astype(str), count),
            "time": np.tile(frame.columns.get_level_values(1), count),
            "value": frame.to_numpy(float).ravel(),
        }
    )
