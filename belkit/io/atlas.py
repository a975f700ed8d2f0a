"""Formations of the Norwegian CO2 Storage Atlas, from a folder, a zip or a download."""

import re
import tempfile
import unicodedata
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path, PurePosixPath

import numpy as np
import xarray as xr

from belkit.grids import align
from belkit.io.files import on_disk
from belkit.io.maps import pinched_out, read_map
from belkit.io.names import no_such

ATLAS_URL = "https://www.sintef.no/contentassets/124f261f170947a6bc51dd76aea66129/co2atlas.zip"
MAX_BYTES = 500_000_000

# Such as Utsirafm_top, but not the "._" copies that macOS adds.
_MAP_NAME = re.compile(r"(?i)([^.]+?)(?:[_ -]?(top|thickness)([_ -][^.]+)?)?(?:\.asc|\.txt)?")
# These formations have a thickness of their own, but share a top.
_SHARED_TOP = {
    **dict.fromkeys(["brent", "bryne", "sleipner"], "jurassicmid"),
    **dict.fromkeys(
        ["sognefjord", "fensfjord", "krossfjord", "hugineast", "huginwest", "sandnes", "ula"], "jurassic"
    ),
    "cook": "dunlin",
}
_OTHER_SEA = {
    **dict.fromkeys(["are", "tilje", "ror", "ile", "not", "garn"], "Norwegian Sea"),
    **dict.fromkeys(["sto", "nordmela", "tubaen", "bjarmeland"], "Barents Sea"),
}


def read_formation(name: str, source: str | Path | None = None) -> tuple[xr.DataArray, xr.DataArray]:
    """A formation's top, as stored, and its thickness on the top's grid.

    `name` is matched loosely: "Utsira", "utsirafm" and "Utsira Formation" are the same. `source` is a
    folder, a zip or the address of a zip, by default the North Sea's. A download is kept in the user's cache.
    """
    source = ATLAS_URL if source is None else source
    path = _download(str(source)) if re.match("https?://", str(source)) else on_disk(source)
    if path.is_dir():
        files = [file.relative_to(path).as_posix() for file in path.rglob("*") if file.is_file()]
        return _read(name, source, files, lambda file: (path / file).read_bytes())
    if not path.exists():
        raise FileNotFoundError(f"There is no atlas at {path}. Get it from {ATLAS_URL}")
    try:
        with zipfile.ZipFile(path) as archive:
            if any(entry.file_size > MAX_BYTES for entry in archive.infolist()):
                raise ValueError(
                    f"{source} holds a file of over {MAX_BYTES:,} bytes, so it is not the atlas."
                )
            return _read(name, source, archive.namelist(), archive.read)
    except zipfile.BadZipFile as error:
        raise ValueError(f"{path} is not a whole zip file. Get the atlas again from {ATLAS_URL}") from error


def _download(url: str) -> Path:
    import pooch

    try:
        downloader = pooch.HTTPDownloader(timeout=30)
        path = Path(pooch.retrieve(url, None, path=pooch.os_cache("belkit"), downloader=downloader))
        if not zipfile.is_zipfile(path):
            path.unlink()  # a login page, say, must not stay in the cache
            raise OSError("the answer is not a zip file")
    except OSError as error:
        raise ValueError(
            f"Cannot download the atlas ({error}). Get {url} some other way, and give the zip or its "
            'folder as the source: in a study file, atlas = "co2atlas.zip" under [aquifer].'
        ) from error
    return path


def is_utsira(name: str) -> bool:
    """Whether a formation's name, however it is spelled, is Utsira's."""
    return _key(name) == "utsira"


def _key(name: str) -> str:
    """A formation's name without letter case, punctuation, Norwegian letters or "fm"."""
    name = name.encode("utf-8", "surrogateescape").decode("utf-8", "replace")  # as in an ASCII locale
    plain = unicodedata.normalize("NFKD", name.casefold()).replace("ø", "o").replace("æ", "ae")
    return re.sub("(formation|fm|group|grp|gp)(?=(east|west)?$)", "", re.sub("[^a-z0-9]", "", plain))


def _read(
    name: str, source: str | Path, files: Iterable[str], read: Callable[[str], bytes]
) -> tuple[xr.DataArray, xr.DataArray]:
    found: dict[str, dict[str, str]] = {"top": {}, "thickness": {}, "": {}}
    for file in sorted(files):
        if match := _MAP_NAME.fullmatch(PurePosixPath(file).name):
            start, kind, end = match.groups("")
            found[kind.lower()][_key(start + end)] = file
    key, tops, thicknesses = _key(name), found[""] | found["top"], found["thickness"]
    if key not in thicknesses:
        if key in _OTHER_SEA:
            raise ValueError(
                f"{name!r} is not in {source}. The atlas's {_OTHER_SEA[key]} formations are a separate archive: "
                "get it, and give the zip or its folder as atlas under [aquifer]."
            )
        known = [each.title() for each in thicknesses]
        raise ValueError(f"In {source}, {no_such('thickness map of a formation', key.title(), known)}")
    top_key = key if key in tops else _SHARED_TOP.get(key, key)
    if top_key not in tops:
        raise ValueError(f"{source} has no top map for {name!r}: it lacks {top_key.title()}_top.")
    maps = []
    with tempfile.TemporaryDirectory() as folder:
        for entry, copy in (tops[top_key], f"{top_key}_top"), (thicknesses[key], f"{key}_thickness"):
            Path(folder, copy).write_bytes(read(entry))
            grid = read_map(Path(folder, copy))
            maps.append(grid.where(grid != 0))
    top, thickness = maps[0], align(pinched_out(maps[1]), maps[0])
    return (top, thickness) if top_key == key else _cut_to_formation(top, thickness)


def _cut_to_formation(top: xr.DataArray, thickness: xr.DataArray) -> tuple[xr.DataArray, xr.DataArray]:
    """A shared top reaches far beyond any one formation. Gaps in the thickness stay inside its outline."""
    from scipy.ndimage import binary_fill_holes

    inside = binary_fill_holes(np.isfinite(thickness.values))
    rows, columns = np.nonzero(inside)
    box = slice(rows.min(), rows.max() + 1), slice(columns.min(), columns.max() + 1)
    return top.where(inside)[box], thickness[box]
