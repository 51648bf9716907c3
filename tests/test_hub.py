"""A busy Hub, played by a server on loopback."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

DOWNLOAD = "from ranklaw.scoring.engines.hf.hub import download; download('owner/model')"


@pytest.mark.parametrize("status", [429, 503])
def test_a_busy_hub_is_asked_again(tmp_path, status):
    """It then says that there is no such model, which must be the cause that is given."""
    statuses = [status]

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            is_busy = statuses and self.path.startswith("/api/models")
            self.send_response(statuses.pop() if is_busy else 404)
            self.send_header("X-Error-Code", "" if is_busy else "RepoNotFound")
            self.send_header("Content-Length", "0")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path)}
        done = subprocess.run(
            [sys.executable, "-c", DOWNLOAD], env=os.environ | hub, capture_output=True, text=True
        )
        server.shutdown()
    assert not statuses
    assert "neither a folder here nor a model" in done.stderr.splitlines()[-1]
