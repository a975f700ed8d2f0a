"""Run every notebook and exercise on the shipped examples, and check what their prompts and answers claim.

python benchmarks/course_claims.py [EXAMPLE ...] [key=value ...]

Sleipner needs BELKIT_REFERENCE_DATA, with its three files in sleipner/.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import belkit as bk
from belkit.project import EXAMPLES, applies, course, initialise

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from course_studies import check_exercises, check_prompts, run_notebook


def check(example: str, folder: Path, overrides: dict[str, str]) -> None:
    initialise(folder, example)
    if example == "sleipner":
        shutil.copytree(Path(os.environ["BELKIT_REFERENCE_DATA"], "sleipner"), folder / "data")
    study = bk.Study.load(folder, **overrides)
    extras = sorted(folder.glob("notebooks/extras/*.ipynb")) if example == "anticline" else []
    for path in [*course(study.path), *extras]:
        if applies(path, study):
            done = run_notebook(path, study.path, draw=True, overrides=overrides)
            check_prompts(done)
            print(f"{example}, {path.stem}: {check_exercises(path, done)} answers hold", flush=True)


if __name__ == "__main__":
    overrides = dict(word.split("=", 1) for word in sys.argv[1:] if "=" in word)
    shipped = sorted(path.parent.name for path in EXAMPLES.glob("*/study.toml"))
    for example in [word for word in sys.argv[1:] if "=" not in word] or shipped:
        with tempfile.TemporaryDirectory() as folder:
            check(example, Path(folder), overrides)
