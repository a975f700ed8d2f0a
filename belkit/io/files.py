"""Find the files that a path or a pattern names, and say in which one an error lies."""

import glob
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile


def on_disk(path: str | Path) -> Path:
    """In an ASCII locale, a name such as Snøhvit is taken to be stored as UTF-8."""
    if sys.getfilesystemencoding() == "ascii":
        path = os.fsdecode(str(path).encode("utf-8", "surrogateescape"))
    return Path(path).expanduser()


def existing(path: str | Path) -> Path:
    if not on_disk(path).is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    return on_disk(path)


@contextmanager
def reading(what: str) -> Iterator[None]:
    """Say in what an error lies."""
    from rasterio.errors import RasterioError

    try:
        yield
    except (ValueError, RuntimeError, RasterioError, BadZipFile) as error:
        raise ValueError(f"Cannot read {what}: {str(error).rstrip('.')}.".replace("?.", "?")) from error


def text_of(content: bytes) -> str:
    return content.decode("utf-8-sig", errors="replace").replace("\r", "\n").strip("\x1a \t\n")


def matching_files(pattern: Path, folder: Path) -> list[str]:
    """The files that fit a pattern, with run_2 before run_10."""
    if (folder / pattern).is_dir():
        hint = 'For one file per member, use a pattern such as "runs/*.csv".'
        raise FileNotFoundError(f"There is no file {folder / pattern}, but a folder. {hint}")
    names = glob.glob(str(pattern), root_dir=folder, recursive=True)
    found = [name for name in names if (folder / name).is_file()]
    if not found:
        raise FileNotFoundError(f"There is no file {folder / pattern}.")
    return sorted(found, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))


def wildcard_names(paths: list[str], pattern: Path) -> list[str]:
    """What the wildcards match, each part once: "7" for real-7/CASE-7.UNSMRY in real-*/CASE-*.UNSMRY."""
    pieces = re.split(r"(?:\*\*[/\\]|\*|\?|\[[^\]]*\])+", str(pattern))
    regex = re.compile("(.*?)".join(map(re.escape, pieces)))
    parts = [
        found.groups() if (found := regex.fullmatch(path)) else (path,) * len(pieces[1:]) for path in paths
    ]
    varying = [i for i, each in enumerate(zip(*parts, strict=True)) if len(set(each)) > 1 or len(paths) == 1]
    names = ["/".join(dict.fromkeys(part[i] for i in varying)) for part in parts]
    return [name or path for name, path in zip(names, paths, strict=True)]


def folders_without(paths: list[str], pattern: Path, folder: Path) -> list[Path]:
    """Where each of `paths` has a folder of its own, the folders like them that lack the file."""
    homes = set(map(Path, set(map(os.path.dirname, paths))))
    if len(homes) < max(len(paths), 2) or "**" in pattern.parts:
        return []
    return sorted(set(map(Path, glob.glob(f"{pattern.parent}/", root_dir=folder))) - homes)


def cut_off(paths: list[str], folder: Path) -> list[str]:
    """The text files that stop within a line, where most end theirs: it only starts like those above it."""
    unended = [
        path for path in paths if not (folder / path).read_bytes().rstrip(b" \0").endswith((b"\n", b"\r"))
    ]

    def stops_short(path: str) -> bool:
        lines = [b"", b"", *(folder / path).read_bytes().translate(None, b"+-").splitlines()[-3:]]
        *_, earlier, whole, last = (re.sub(rb"\d+", b"0", line).strip() for line in lines)
        return earlier == whole != last and whole.startswith(last) and b"0" in last

    return list(filter(stops_short, unended)) if 2 * len(unended) < len(paths) else []
