"""The `belkit` command."""

import argparse
import atexit
import gc
import os
import shutil
import signal
import sys
import tempfile
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from belkit import __version__, lab, project


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:
        _allow_any_letter()
        gc.set_threshold(20_000)  # as in the kernels, to start and end sooner
        atexit.register(gc.freeze)
    options, unknown = (parser := _parser()).parse_known_args(arguments)
    if unknown and options.action is not _lab:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    options.rest = unknown
    if arguments is None and options.action is _run:
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that its kernels and drafts go too
    try:
        with tempfile.TemporaryDirectory(prefix="belkit-") as scratch:
            if not os.access(os.path.expanduser("~"), os.W_OK):
                for name in "JUPYTER_DATA_DIR", "JUPYTER_CONFIG_DIR", "IPYTHONDIR", "MPLCONFIGDIR":
                    os.environ.setdefault(name, scratch)
            return options.action(options, Path(scratch)) or 0
    except (ValueError, OSError) as error:
        print(f"belkit: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("belkit: interrupted. Finished members are kept.", file=sys.stderr)
        return 130


def _allow_any_letter() -> None:
    """In an ASCII locale Python can neither open nor print a name like Snøhvit, so start again in UTF-8."""
    if sys.getfilesystemencoding() == "ascii":
        os.execve(sys.executable, sys.orig_argv, os.environ | {"PYTHONUTF8": "1"})
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("belkit", description="Bayesian Evidential Learning of CO2 storage.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    examples = sorted(path.parent.name for path in project.EXAMPLES.glob("*/study.toml"))
    run = commands.add_parser("run", help="execute the notebooks and write a report")
    simulate = commands.add_parser("simulate", help="build only the ensemble")
    for command, action in ((run, _run), (simulate, _simulate)):
        command.set_defaults(action=action, p=[])
        which, add = command.add_mutually_exclusive_group(), command.add_argument
        which.add_argument("study", nargs="?", metavar="STUDY", help="a study file or its folder")
        which.add_argument("--example", choices=examples, help="a built-in study (default: paper)")
        add("-p", nargs=2, action="append", metavar=("KEY", "VALUE"), help="set any key of the study file")
        add(
            "--workers",
            type=_count,
            default=-1,
            help="simulations or notebooks at a time (default: one a core)",
        )
        add("--scheduler", metavar="ADDRESS", help="simulate on this Dask scheduler")
    add = run.add_argument
    add("--out", type=Path, help="where to write (default: results, unless that is another study's)")
    add("--sweep", action="append", default=[], metavar="KEY=A,B", help="also compare these values")
    add("--figures", choices=["png", "pdf", "svg"], default="png", help="their format (default: png)")
    add("--timeout", type=_count, default=1800, metavar="SECONDS", help="for each cell (default: 1800)")
    init = commands.add_parser("init", help="write a study file and notebooks to edit")
    init.add_argument("folder", type=Path, metavar="DIR")
    init.add_argument("--example", choices=examples, default="paper", help="what to copy (default: paper)")
    init.set_defaults(action=_init)
    usage = "belkit lab [STUDY] [JupyterLab's options, such as --port 8890]"
    jupyter = commands.add_parser("lab", usage=usage, help="open a study's notebooks in JupyterLab")
    jupyter.set_defaults(action=_lab)
    return parser


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, 1 or more")
    return int(text)


def _study_file(options: argparse.Namespace, scratch: Path) -> Path | None:
    """The file to load, or None for the paper's study. An example that needs data/ is copied beside a link to it."""
    if options.example in (None, "paper"):
        if not options.study and not options.example and Path("study.toml").exists():
            print("This is the built-in study. For the one in this folder, add its name: study.toml")
        return options.study
    study_file = project.EXAMPLES / options.example / "study.toml"
    text = study_file.read_text(encoding="utf-8")
    if '"data/' not in text:
        return study_file
    if not Path("data").is_dir():
        source = tomllib.loads(text).get("download", "")
        raise ValueError(f"This example needs its files in {Path('data').absolute()}. {source}")
    copy = Path(shutil.copytree(study_file.parent, scratch / options.example))
    copy.chmod(0o700)  # The install may be read-only.
    (copy / "data").symlink_to(Path("data").absolute(), target_is_directory=True)
    return copy / "study.toml"


def _study(options: argparse.Namespace, scratch: Path) -> Any:
    from belkit.study.study import Study

    study = Study.load(_study_file(options, scratch)).replace(**dict(options.p))
    return study.on(options.workers, options.scheduler)


def _run(options: argparse.Namespace, scratch: Path) -> None:
    from belkit.batch import run
    from belkit.publishing import Results
    from belkit.report.sweep import parse_grid

    study = _study(options, scratch)
    grid, owner = parse_grid(study, options.sweep), options.example or study.path or "paper"
    out = Results(options.out, owner) if options.out else Results.usual(owner)
    print(run(study, out, grid, options.figures, options.timeout))
    print(f"\nThe report is {out.folder / 'report.html'}")


def _simulate(options: argparse.Namespace, scratch: Path) -> None:
    runs = _study(options, scratch).prior_runs
    print(f"{runs.size} members, {runs.build()} of them new, are in {runs.folder}")


def _init(options: argparse.Namespace, scratch: Path) -> None:
    for path, written in project.initialise(options.folder, options.example).items():
        print("wrote" if written else "kept ", path)


def _lab(options: argparse.Namespace, scratch: Path) -> int:
    words = options.rest
    # The study comes first, or else is told from an option's value by being a study file.
    named = [word for word in words[:1] if not word.startswith("-")]
    named += [word for word in words if word.endswith(".toml") or Path(word, "study.toml").exists()]
    return lab.start(Path(words.pop(words.index(named[0]))) if named else Path(), words, scratch)
