"""Talks to one vLLM server, and to no other address."""

import os
import threading
from typing import Any
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from ranklaw.errors import RanklawError

KEY_VARIABLE = "VLLM_API_KEY"
TIMEOUTS = (10.0, 600.0)  # Seconds to connect, and to wait for a reply.
RETRY = Retry(
    total=6,
    connect=3,
    backoff_factor=0.5,
    status_forcelist=[408, 429, 500, 502, 503, 504],
    allowed_methods=None,
    raise_on_status=False,
)


class Client:
    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        if (
            parts.scheme not in ("http", "https")
            or not parts.netloc
            or "@" in parts.netloc
            or parts.query
        ):
            raise RanklawError(
                f"--server takes a URL such as http://localhost:8000. A key goes in {KEY_VARIABLE}."
            )
        self.url = url.rstrip("/").removesuffix("/completions").removesuffix("/v1")
        self._key, self._local = os.environ.get(KEY_VARIABLE, "").strip(), threading.local()

    def ask(self, path: str, body: Any = None, is_optional: bool = False) -> Any:
        """The reply's JSON. None if the path is optional, and the server lacks it."""
        method = "GET" if body is None else "POST"
        try:
            reply = self._session().request(
                method, self.url + path, json=body, timeout=TIMEOUTS, allow_redirects=False
            )
            if reply.status_code == 200:
                return reply.json()
        except requests.JSONDecodeError:
            raise self.failure(f"answers {path} with no JSON", "Check the URL.") from None
        except (requests.RequestException, UnicodeError) as error:
            raise self.failure(
                f"does not answer ({type(error).__name__})",
                "Finished shards are safe. Check that it runs, and repeat the command.",
            ) from None
        if is_optional and reply.status_code in (404, 405):
            return None
        if reply.status_code in (401, 403):
            raise self.failure("refuses the key", f"Put the right one in {KEY_VARIABLE}.")
        text = reply.text.replace(self._key, "…") if self._key else reply.text
        raise self.failure(
            f"answers {path} with HTTP {reply.status_code} ({' '.join(text.split())[:300]})",
            "Finished shards are safe. Check the URL and the server's log, and repeat the command.",
        )

    def failure(self, cause: str, fix: str) -> RanklawError:
        return RanklawError(f"The server at {self.url} {cause}. {fix}")

    def _session(self) -> requests.Session:
        """One for each thread, since a session is not safe to share."""
        if not hasattr(self._local, "session"):
            session = self._local.session = requests.Session()
            session.trust_env = False  # A proxy is another address.
            session.verify = os.environ.get("REQUESTS_CA_BUNDLE") or True
            session.mount(self.url, HTTPAdapter(max_retries=RETRY))
            if self._key:
                session.headers["Authorization"] = f"Bearer {self._key}"
        return self._local.session
