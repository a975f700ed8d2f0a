"""`belkit lab`: JupyterLab on one study's notebooks. It is also an extension of that Jupyter server."""

import hashlib
import json
import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any
from urllib.parse import quote

from belkit import project

# It names the folder in which kernels leave each widget's latest results, for the server to save.
_SHOWN = "BELKIT_SHOWN"


def start(place: Path, options: list[str], scratch: Path) -> int:
    """Run JupyterLab on the study at `place`, a file or a folder, until it is stopped."""
    from jupyter_core.paths import jupyter_data_dir

    if not place.exists():
        raise ValueError(f"There is no {place}. To start a study there: belkit init {place}")
    study_file = project.study_of(place) if place.is_dir() else place
    first = _first_notebook(study_file).relative_to(study_file.parent)
    # As the default_url itself, this query would spoil the token in the address that JupyterLab prints.
    redirect = {"default_url": f"lab/tree/{quote(first.as_posix())}?file-browser-path=/"}
    own = [f"--ServerApp.tornado_settings={redirect}", "--LabApp.default_url=/"]
    own.append(f"--ServerApp.jpserver_extensions={__name__}=True")
    # JupyterLab reopens the tabs that it last had, so each study keeps its own.
    tabs = os.environ.get("JUPYTERLAB_WORKSPACES_DIR") or Path(jupyter_data_dir(), "belkit-tabs")
    digest = hashlib.sha256(os.fsencode(study_file.resolve())).hexdigest()[:16]
    environment = os.environ | {
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()]),
        "JUPYTERLAB_WORKSPACES_DIR": str(Path(tabs, digest).absolute()),
        _SHOWN: str(scratch),
    }
    command = [sys.executable, "-m", "jupyterlab", *own, *options]
    return subprocess.call(command, cwd=study_file.parent, env=environment)


def note_shown(mark: str, data: dict[str, str]) -> None:
    """Leave word of what replaces the outputs with this mark. A page that was reloaded never hears of it."""
    if (folder := os.environ.get(_SHOWN)) and os.path.isdir(folder):
        draft = Path(folder, f"{mark}.draft")
        draft.write_text(json.dumps(data))
        draft.replace(Path(folder, mark))


def _save_what_is_shown(model: dict[str, Any], **_: Any) -> None:
    """Put the kernel's latest results into a notebook that is about to be saved."""
    for cell in model["content"]["cells"] if model["type"] == "notebook" else ():
        replaced = set()
        for output in list(cell.get("outputs", [])):
            mark = re.match(
                r'<div class="(belkit-\w+)"', "".join(output.get("data", {}).get("text/html", ""))
            )
            if mark and (latest := Path(os.environ[_SHOWN], mark[1])).exists():
                output["data"] = (
                    {"text/html": f"{mark[0]}></div>"}
                    if latest in replaced
                    else json.loads(latest.read_text())
                )
                replaced.add(latest)


def _load_jupyter_server_extension(server: Any) -> None:
    server.contents_manager.register_pre_save_hook(_save_what_is_shown)


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]


def _first_notebook(study_file: Path) -> Path:
    """The first of the study's notebooks that applies to it. They are written if there are none."""
    if not study_file.exists():
        if found := sorted(study_file.parent.glob("notebooks/0[1-6]_*.ipynb")):
            project.read(found[0])
            return found[0]  # belkit's own, in a clone
        project.initialise(study_file.parent)
    notebooks = project.own_notebooks(study_file)
    for path in project.strays(notebooks[0].parent, study_file):
        print(f"belkit: {path} does not open {study_file.name}. See its study_file.", file=sys.stderr)
    if notebooks[0].parent.name != "notebooks":
        print(f"The notebooks of {study_file.name} are in {notebooks[0].parent}.", flush=True)
    from belkit.study.study import Study

    try:
        study = Study.load(study_file)
        return next(path for path in notebooks if project.applies(path, study))
    except (ValueError, OSError) as error:
        print(f"belkit: {error}", file=sys.stderr)  # JupyterLab is a place to mend it.
        return notebooks[0]
