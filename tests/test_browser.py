"""`belkit lab` in real JupyterLab, under headless Chromium."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time

import pytest
from playwright.sync_api import expect, sync_playwright
from tiny_course import ANSWER, EXPORT, LAST, OPENING, WIDGET, code, write_course, write_tables

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
PATIENCE = 90_000  # ms
KERNEL_IS_UP = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"
BUTTON = "page.on_request('Simulate', lambda progress: {'slow': 'The slow result'}, done=False)"
LONG = "The credit for each tonne that is stored and stays within the licence, in EUR"
PRICE = f"from belkit.widgets import amount\npage.explore(lambda it: [f'costs {{it:g}}'], it=amount({LONG!r}, 35))"

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on the PATH")]


@pytest.fixture
def lab(tmp_path):
    """The address that JupyterLab prints, on loopback, for a second study in a folder that has notebooks."""
    cells = OPENING, WIDGET, BUTTON, PRICE, "# needs: aquifer\n1 / 0", ANSWER, EXPORT
    write_course(write_tables(tmp_path, 'name = "First"'), *map(code, cells))
    write_tables(tmp_path, 'name = "Second"\nseed = 123456789012', "it's other.toml")
    preferences = tmp_path / ".settings/@jupyterlab/notebook-extension/tracker.jupyterlab-settings"
    preferences.parent.mkdir(parents=True)
    preferences.write_text('{"windowingMode": "none"}')  # Draw every cell, in view or not.
    folders = {
        "JUPYTER_RUNTIME_DIR": ".runtime",
        "JUPYTERLAB_SETTINGS_DIR": ".settings",
        "JUPYTERLAB_WORKSPACES_DIR": ".spaces",
    }
    options = ["--no-browser", "--allow-root", "--ip", "127.0.0.1", "--port", "0", "--expose-app-in-browser"]
    offline = ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    offline.append("--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate")
    environment = os.environ | {name: str(tmp_path / folder) for name, folder in folders.items()}
    command = [sys.executable, "-m", "belkit", "lab", tmp_path / "it's other.toml", *options, *offline]
    log = tmp_path / ".log"
    with (
        log.open("w") as file,
        subprocess.Popen(command, env=environment, stderr=file, start_new_session=True) as server,
    ):
        try:
            while not (printed := re.search(r"(http://127\S+token=\w+)\n", log.read_text())):
                assert server.poll() is None, log.read_text()
                time.sleep(0.1)
            yield printed[1]
        finally:
            os.killpg(server.pid, signal.SIGTERM)


def test_widgets_follow_before_and_after_a_reload_and_their_line_runs_in_the_terminal(lab, tmp_path):
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)
        page = browser.new_page(viewport={"width": 1366, "height": 1400})
        page.set_default_timeout(PATIENCE)
        page.goto(lab)
        page.wait_for_function(KERNEL_IS_UP)
        expect(page.locator(".jp-DirListing-content")).to_contain_text("runs.csv")
        page.evaluate(
            "window.jupyterapp.restored.then(() => window.jupyterapp.shell.currentWidget.sessionContext.ready)"
        )
        page.evaluate("window.jupyterapp.commands.execute('notebook:run-all-cells')")
        cell = page.locator(".jp-Cell", has=page.locator(".noUi-handle"))
        figure, table = cell.locator("img:visible"), cell.locator("table:visible")
        expect(table).to_contain_text("Second: seed 123456789012, noise 0.1")
        expect(page.get_by_text("Left out: this study has no aquifer.")).to_be_visible()

        def move(key, noise):
            picture = figure.get_attribute("src")
            cell.locator(".noUi-handle").press(key)
            expect(table).to_contain_text(f"noise {noise}")
            expect(figure).not_to_have_attribute("src", picture)
            expect(figure).to_have_count(1)

        def assert_saved():
            page.wait_for_function(KERNEL_IS_UP)
            page.evaluate("window.jupyterapp.commands.execute('docmanager:save')")
            saved = json.loads((tmp_path / "notebooks-it's other" / LAST).read_text())
            outputs = [output for each in saved["cells"] for output in each.get("outputs", [])]
            pictures = [
                each["data"]["image/png"].strip() for each in outputs if "image/png" in each.get("data", {})
            ]
            assert len(pictures) == 2 and pictures[0] == figure.get_attribute("src").partition(",")[2]
            assert not any(output["output_type"] == "error" for output in outputs)

        move("End", 1)
        assert_saved()

        page.reload()
        expect(table).to_contain_text("noise 1")
        move("Home", 0.01)
        page.get_by_role("button", name="Simulate", exact=True).click()
        expect(page.locator(".jp-OutputArea p:visible", has_text="The slow result")).to_have_count(1)
        assert_saved()

        box, label = page.get_by_label(LONG), page.locator("label", has_text=LONG)
        assert label.evaluate("it => it.scrollWidth <= it.clientWidth && it.scrollHeight <= it.clientHeight")
        box.fill("1200.5")
        box.press("Enter")
        expect(page.locator(".jp-OutputArea p:visible", has_text="costs 1200.5")).to_have_count(1)
        page.screenshot(path=tmp_path / "sliders.png")
        page.get_by_role("button", name="Reset").last.click()
        expect(page.locator(".jp-OutputArea p:visible", has_text="costs 35")).to_have_count(1)

        line, shown = cell.locator("code:visible").inner_text(), figure.get_attribute("src")
        page.evaluate("window.jupyterapp.commands.execute('terminal:create-new').then(() => null)")
        page.locator(".xterm-screen").click()
        page.keyboard.insert_text(f"{line}; echo $? > status")
        page.keyboard.press("Enter")
        deadline = time.monotonic() + PATIENCE / 1000
        while not (tmp_path / "status").exists() and time.monotonic() < deadline:
            page.wait_for_timeout(200)
        browser.close()
    assert (tmp_path / "results" / "summary.csv").read_text() == "123456789012 0.01"
    assert shown in (tmp_path / "results" / "notebooks" / LAST).read_text()
