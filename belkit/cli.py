"""The `belkit` command."""

import argparse
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from belkit import __version__
from belkit.project import initialise

_PARAMETERS = "members, seed, variance_retained, mda_iterations or noise_level"


def main(arguments: Sequence[str] | None = None) -> int:
    options, unknown = (parser := _parser()).parse_known_args(arguments)
    if unknown and options.action is not _lab:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    options.for_jupyter = unknown
    try:
        return options.action(options) or 0
    except (ValueError, OSError) as error:
        print(f"belkit: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("belkit: interrupted. Finished members are kept.", file=sys.stderr)
        return 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="belkit", description="Bayesian Evidential Learning of CO2 storage."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    run = commands.add_parser("run", help="execute the notebooks and write a report")
    simulate = commands.add_parser("simulate", help="build only the ensemble")
    for command, action in ((run, _run), (simulate, _simulate)):
        command.add_argument(
            "study", nargs="?", metavar="STUDY", help="a study file (default: the built-in study)"
        )
        command.add_argument(
            "-p", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"), help=_PARAMETERS
        )
        command.add_argument(
            "--workers", type=_count, default=-1, help="threads to simulate on (default: one a core)"
        )
        command.add_argument("--scheduler", metavar="ADDRESS", help="simulate on this Dask scheduler")
        command.set_defaults(action=action)
    run.add_argument("--out", type=Path, default=Path("results"), help="where to write (default: results)")
    run.add_argument(
        "--sweep", action="append", default=[], metavar="NAME=A,B", help="also compare these values"
    )
    run.add_argument(
        "--timeout", type=_count, default=1800, metavar="SECONDS", help="for each cell (default: 1800)"
    )
    init = commands.add_parser("init", help="write a study file and notebooks to edit")
    init.add_argument("folder", type=Path, metavar="DIR")
    init.set_defaults(action=_init)
    lab = commands.add_parser("lab", help="open a study's notebooks in JupyterLab")
    lab.add_argument(
        "place", nargs="?", type=Path, default=Path(), metavar="STUDY", help="a study file or its folder"
    )
    lab.set_defaults(action=_lab)
    return parser


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, 1 or more")
    return int(text)


def _run(options: argparse.Namespace) -> None:
    from belkit.batch import run
    from belkit.study.study import Study
    from belkit.study.sweep import parse_grid

    study = Study.load(options.study, **dict(options.p))
    grid = parse_grid(study, options.sweep)
    if not options.study and Path("study.toml").exists():
        print("This runs the built-in study. For the one in this folder: belkit run study.toml")
    print(run(study, options.out, grid, options.timeout, options.workers, options.scheduler))
    print(f"\nThe report is {options.out / 'report.html'}")


def _simulate(options: argparse.Namespace) -> None:
    from belkit.study.study import Study

    runs = Study.load(options.study, **dict(options.p)).prior_runs
    new = runs.build(options.workers, options.scheduler)
    print(f"{runs.size} members, {new} of them new, are in {runs.folder}")


def _init(options: argparse.Namespace) -> None:
    for path, written in initialise(options.folder / "study.toml").items():
        print("wrote" if written else "kept ", path)


def _lab(options: argparse.Namespace) -> int:
    if not options.place.exists():
        raise ValueError(f"There is no {options.place}. To start a study there: belkit init {options.place}")
    study = options.place / "study.toml" if options.place.is_dir() else options.place
    if not any(study.parent.glob("notebooks/0[1-6]_*.ipynb")):
        initialise(study)
    first = min(study.parent.glob("notebooks/0[1-6]_*.ipynb")).relative_to(study.parent)
    return subprocess.call(
        [sys.executable, "-m", "jupyterlab", str(first), *options.for_jupyter], cwd=study.parent
    )
