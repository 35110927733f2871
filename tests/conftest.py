import json
import signal
import threading
from collections import namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from browser import CHROMIUM, chromium, jupyter_lab, new_page
from hypothesis import HealthCheck, settings
from protocols import JSON, anthropic_reply, openai_reply

import nbeval as nb

Request = namedtuple("Request", "path headers body")

settings.register_profile(
    "quick",
    max_examples=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture
def ws(tmp_path):
    return nb.Workspace(tmp_path / "evals.duckdb")


@pytest.fixture
def write(tmp_path):
    def write(name, content, encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return write


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("needs the public data sets in ../shared")
    return folder


@pytest.fixture
def serve():
    """Starts a loopback server whose `reply(number)` gives a status, headers and a body."""
    servers = []

    def serve(reply):
        seen = []

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                seen.append(Request(self.path, self.headers, json.loads(sent or "null")))
                status, headers, body = reply(len(seen))
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body.encode())

            do_POST = do_GET

            def log_message(self, *arguments):
                pass

        servers.append(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=servers[-1].serve_forever, args=[0.02], daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].server_port}", seen

    yield serve
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture(params=["openai", "anthropic"])
def protocol(request):
    return request.param


@pytest.fixture
def answer(protocol):
    def answer(text="Lima", *, cut=False, model="small-0501"):
        make = openai_reply if protocol == "openai" else anthropic_reply
        return 200, JSON, json.dumps(make(text, cut, model))

    return answer


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs Chromium on PATH or in NBEVAL_CHROMIUM")
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def lab(browser, tmp_path_factory):
    with jupyter_lab(tmp_path_factory.mktemp("lab")) as started:
        yield started


@pytest.fixture
def page(browser):
    opened = new_page(browser)
    yield opened
    opened.close()
    assert opened.outside == []


def pytest_configure():
    # A shell starts a background job with interrupts ignored, and some tests wait for one.
    signal.signal(signal.SIGINT, signal.default_int_handler)
