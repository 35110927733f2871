"""Headless Chromium, and a real JupyterLab on loopback."""

import json
import os
import secrets
import shutil
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

import nbformat
from helpers import wait_until
from playwright.sync_api import expect, sync_playwright

NAMES = ("chromium", "chromium-browser", "google-chrome")
CHROMIUM = os.environ.get("NBEVAL_CHROMIUM") or next(filter(None, map(shutil.which, NAMES)), None)
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
]
NO_NEWS = {
    "@jupyterlab/apputils-extension:notification": {"fetchNews": "false", "checkForUpdates": False}
}

expect.set_options(timeout=60_000)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)


def new_page(browser, **options):
    """A page that can reach nothing but loopback, and that notes what it tried and what broke."""
    page = browser.new_page(**{"viewport": {"width": 1400, "height": 1100}} | options)
    page.outside, page.faults = [], []
    page.on("pageerror", lambda error: page.faults.append(str(error)))

    def is_outside(url):
        return url.startswith("http") and urlsplit(url).hostname != "127.0.0.1"

    page.route(is_outside, lambda route: (page.outside.append(route.request.url), route.abort()))
    return page


class Lab:
    def __init__(self, folder, url, token):
        self.folder, self.url, self.token = folder, url, token

    def open(self, page, notebook):
        name = f"{secrets.token_hex(4)}.ipynb"
        nbformat.write(notebook, self.folder / name)
        page.goto(f"{self.url}lab/workspaces/{name[:8]}/tree/{name}?token={self.token}")
        expect(page.locator(".jp-Notebook .jp-Cell").first).to_be_visible()
        page.evaluate("jupyterapp.shell.collapseLeft()")

    def run(self, page, *cells, wait=True):
        kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
        code = [nbformat.v4.new_code_cell(cell.strip()) for cell in cells]
        self.open(page, nbformat.v4.new_notebook(cells=code, metadata={"kernelspec": kernel}))
        page.wait_for_function(
            "jupyterapp.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'",
            timeout=90_000,
        )
        page.evaluate(
            "void " * (not wait) + "jupyterapp.commands.execute('notebook:run-all-cells')"
        )

    def execute(self, page, code):
        """What `code` prints in the open notebook's kernel."""
        script = """async (code) => {
            const { kernel } = jupyterapp.shell.currentWidget.sessionContext.session;
            const future = kernel.requestExecute({ code });
            let printed = "";
            future.onIOPub = ({ content }) => (printed += content.text ?? content.evalue ?? "");
            await future.done;
            return printed.trim();
        }"""
        return page.evaluate(script, code)


@contextmanager
def jupyter_lab(folder):
    token, home = secrets.token_hex(8), folder / ".jupyter"
    settings = NO_NEWS | {"@jupyterlab/notebook-extension:tracker": {"windowingMode": "none"}}
    for plugin, values in settings.items():
        path = home / "settings" / f"{plugin.replace(':', '/')}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    places = (
        "JUPYTER_CONFIG_DIR",
        "JUPYTER_DATA_DIR",
        "JUPYTER_RUNTIME_DIR",
        "JUPYTERLAB_WORKSPACES_DIR",
    )
    environment = (
        os.environ
        | dict.fromkeys(places, str(home))
        | {"JUPYTERLAB_SETTINGS_DIR": str(home / "settings")}
    )
    command = [
        sys.executable,
        "-m",
        "jupyterlab",
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
        "--expose-app-in-browser",
        f"--IdentityProvider.token={token}",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    with (
        (home / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log) as server,
    ):
        try:
            wait_until(lambda: any(path.stat().st_size for path in home.glob("jpserver-*.json")))
            yield Lab(
                folder, json.loads(next(home.glob("jpserver-*.json")).read_text())["url"], token
            )
        finally:
            server.terminate()
