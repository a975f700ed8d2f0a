"""Notebook 05 in real JupyterLab, under headless Chromium."""

import json
import os
import shutil
import subprocess
import sys
import time

import pytest
from playwright.sync_api import expect, sync_playwright

from belkit.project import NOTEBOOKS

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
NOTEBOOK = "05_uncertainty_reduction.ipynb"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
PATIENCE = 60_000  # ms
KERNEL_IS_UP = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on the PATH")


@pytest.fixture
def lab(tmp_path):
    """The address of a JupyterLab on loopback that draws every cell, in view or not."""
    shutil.copy(NOTEBOOKS / NOTEBOOK, tmp_path)
    preferences = (
        tmp_path / ".settings" / "@jupyterlab" / "notebook-extension" / "tracker.jupyterlab-settings"
    )
    preferences.parent.mkdir(parents=True)
    preferences.write_text('{"windowingMode": "none"}')
    folders = {
        "JUPYTER_RUNTIME_DIR": ".runtime",
        "JUPYTERLAB_SETTINGS_DIR": ".settings",
        "JUPYTERLAB_WORKSPACES_DIR": ".spaces",
    }
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"]
    offline = ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    offline.append("--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate")
    environment = os.environ | {name: str(tmp_path / folder) for name, folder in folders.items()}
    with subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *options, *offline], cwd=tmp_path, env=environment
    ) as server:
        try:
            while not (
                found := [path for path in tmp_path.glob(".runtime/jpserver-*.json") if path.stat().st_size]
            ):
                assert server.poll() is None
                time.sleep(0.1)
            info = json.loads(found[0].read_text())
            yield f"{info['url']}lab/tree/{NOTEBOOK}?token={info['token']}"
        finally:
            server.terminate()


def test_each_slider_changes_the_figure_and_its_numbers_in_place(lab, tmp_path):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)
        page = browser.new_page(viewport={"width": 1366, "height": 900})
        page.set_default_timeout(PATIENCE)
        page.goto(lab)
        page.wait_for_function(KERNEL_IS_UP)
        page.evaluate(
            "window.jupyterapp.restored.then(() => window.jupyterapp.shell.currentWidget.sessionContext.ready)"
        )
        page.evaluate("window.jupyterapp.commands.execute('notebook:run-all-cells')")
        cell = page.locator(".jp-Cell", has=page.locator(".noUi-handle"))
        figure, table = cell.locator(".jp-RenderedImage img"), cell.locator("table")
        expect(table).to_contain_text("coverage", timeout=PATIENCE)

        for index, setting in enumerate(["variance_retained 0.999", "mda_iterations 16", "noise_level 1"]):
            picture, numbers = figure.get_attribute("src"), table.text_content()
            cell.locator(".noUi-handle").nth(index).press("End")
            expect(cell.locator("code")).to_contain_text(f"-p {setting}", timeout=PATIENCE)
            expect(figure).not_to_have_attribute("src", picture)
            expect(table).not_to_have_text(numbers)
            expect(figure).to_have_count(1)
        table.scroll_into_view_if_needed()
        page.screenshot(path=tmp_path / "sliders.png")

        # The posterior may be in the store already, and then there is no button.
        button, result = (
            page.get_by_role("button", name="Simulate the posterior"),
            page.get_by_text("the paper's UR"),
        )
        expect(button.or_(result)).to_be_visible(timeout=PATIENCE)
        if button.count():
            button.click()
        expect(result).to_be_visible(timeout=PATIENCE)

        page.evaluate("window.jupyterapp.commands.execute('docmanager:save')")
        moved = figure.get_attribute("src")
        browser.close()
    saved = json.loads((tmp_path / NOTEBOOK).read_text())
    outputs = [output for cell in saved["cells"] for output in cell.get("outputs", [])]
    assert moved.partition(",")[2] in [
        output.get("data", {}).get("image/png", "").strip() for output in outputs
    ]
    assert not any(output["output_type"] == "error" for output in outputs)
