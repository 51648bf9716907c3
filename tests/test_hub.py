"""A busy Hub, played by a server on loopback."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

DOWNLOAD = "from ranklaw.scoring.engines.hf.hub import download; download('owner/model')"


@pytest.mark.parametrize("status", [429, 503])
def test_a_busy_hub_is_named_as_the_cause(tmp_path, status):
    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.send_header("Content-Length", "0")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path)}
        done = subprocess.run(
            [sys.executable, "-c", DOWNLOAD], env=os.environ | hub, capture_output=True, text=True
        )
        server.shutdown()
    assert f"busy or limits your requests (HTTP {status})" in done.stderr.splitlines()[-1]
