"""Time belkit as people use it: python interfaces.py command | examples | widgets [MEMBERS] | repeat"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

BELKIT = [sys.executable, "-m", "belkit"]


def timed(title, command, folder, **environment):
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(command, cwd=folder, env=os.environ | environment, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    taken, failed = time.perf_counter() - start, " (exits non-zero)" * bool(status)
    print(f"| {title}{failed} | {taken:.2f} s | {usage.ru_maxrss / 1e6:.2f} GB |", flush=True)


def command(folder):
    cold = {"BELKIT_STORE": f"{folder}/store", "NUMBA_CACHE_DIR": f"{folder}/numba"}
    timed("`import belkit`", [sys.executable, "-c", "import belkit"], folder)
    timed("`belkit --help`", [*BELKIT, "--help"], folder)
    timed("`belkit run -p members 3`", [*BELKIT, "run", "-p", "members", "3"], folder)
    timed("`belkit run`, from cold", [*BELKIT, "run"], folder, **cold)
    timed("`belkit run`, stored", [*BELKIT, "run"], folder, **cold)
    sweep = ["--sweep", "noise_level=0.05,0.1,0.2", "--sweep", "mda_iterations=2,4,8"]
    timed("`belkit run` with a 3 x 3 sweep", [*BELKIT, "run", *sweep], folder, **cold)
    for state in ("new", "stored"):
        timed(
            f"`belkit run -p members 2000`, {state}",
            [*BELKIT, "run", "-p", "members", "2000"],
            folder,
            **cold,
        )


def examples(folder):
    """Each example with nothing stored, and the anticline at ten times its size."""
    from sites import DATA

    Path(folder, "data").symlink_to(DATA / "sleipner")
    for name, *more in ["anticline"], ["anticline"], ["sleipner"], ["anticline", "-p", "members", "2000"]:
        words = ["run", "--example", name, *more]
        timed(f"`belkit {' '.join(words)}`", [*BELKIT, *words], folder, BELKIT_STORE=f"{folder}/store")


def repeat(folder):
    summaries = set()
    for count in range(20):
        timed(f"run {count + 1}", [*BELKIT, "run"], folder)
        summaries.add(Path(folder, "results", "summary.csv").read_bytes())
    print(f"{len(summaries)} distinct summary.csv")


def widgets(folder, members="200"):
    """Run each notebook's cells here, then move every control to values that it has not had."""
    import ipywidgets
    import nbformat
    import numpy as np

    from belkit import widgets as pages
    from belkit.project import course, unmet_needs
    from belkit.study.study import Study

    shown, study = [], Study.load()
    pages.display = lambda item, **_: shown.append(item) or SimpleNamespace(update=lambda *_, **__: None)
    print("| notebook | control | median, ms | slowest, ms |")
    for path in course(None):
        shown.clear()
        names = {}
        for cell in nbformat.read(path, 4).cells:
            if cell.cell_type == "code" and not unmet_needs(cell.source, study):
                exec(cell.source.replace("members = None", f"members = {members}"), names)
        boxes = [item for item in shown if isinstance(item, ipywidgets.VBox)]
        for control in [each for box in boxes for each in box.children[:-1] if hasattr(each, "value")]:
            start, times = control.value, []
            if hasattr(control, "options"):
                values = [each[1] if isinstance(each, tuple) else each for each in control.options][:9]
            elif isinstance(control, ipywidgets.FloatText):
                values = (np.linspace(0.5, 2, 9) * (start or 1)).tolist()
            else:
                values = np.linspace(control.min, control.max, 9).astype(type(start)).tolist()
            for value in [value for value in dict.fromkeys(values) if value != start] + [start]:
                began = time.perf_counter()
                control.value = value
                times.append(1e3 * (time.perf_counter() - began))
            print(
                f"| {path.stem[:2]} | {control.description} | {statistics.median(times):.0f} | {max(times):.0f} |"
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        globals()[sys.argv[1]](scratch, *sys.argv[2:])
