"""Talks to one vLLM server, and to no other address."""

import os
import re
import threading
from typing import Any, TypeVar
from urllib.parse import urlsplit

import msgspec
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
    respect_retry_after_header=False,  # It could ask for days.
)


Reply = TypeVar("Reply")
_KEY_FRAGMENT = 4  # Characters. Text that has so many of the key in a row is not quoted.


class RefusedError(RanklawError):
    """The server understood a request, and will not do it."""


class Client:
    def __init__(self, url: str) -> None:
        if not _is_plain_url(url):
            raise RanklawError(
                f"--server takes a URL such as http://localhost:8000. A key goes in {KEY_VARIABLE}."
            )
        self.url = url.rstrip("/").removesuffix("/completions").removesuffix("/v1")
        self._key, self._local = os.environ.get(KEY_VARIABLE, "").strip(), threading.local()
        if not (self._key.isascii() and self._key.isprintable()):
            raise RanklawError(f"{KEY_VARIABLE} holds what no key does. Set it anew.")

    def ask(self, path: str, shape: type[Reply], body: Any = None) -> Reply:
        return self._decoded(path, self._request(path, body), shape)

    def ask_if_offered(self, path: str, shape: type[Reply], body: Any = None) -> Reply | None:
        """None if the server lacks this path, as one behind a gateway may."""
        reply = self._request(path, body)
        return None if reply.status_code in (404, 405) else self._decoded(path, reply, shape)

    def failure(self, cause: str, fix: str) -> RanklawError:
        return RanklawError(self.without_key(f"The server at {self.url} {cause}. {fix}"))

    def without_key(self, text: str) -> str:
        return text.replace(self._key, "…") if self._key else text

    def _request(self, path: str, body: Any) -> requests.Response:
        method = "GET" if body is None else "POST"
        try:
            return self._session().request(
                method, self.url + path, json=body, timeout=TIMEOUTS, allow_redirects=False
            )
        except (requests.RequestException, OSError, ValueError) as error:
            raise self.failure(
                f"does not answer ({type(error).__name__})",
                "Finished shards are safe. Check that it runs, and repeat the command.",
            ) from None

    def _decoded(self, path: str, reply: requests.Response, shape: type[Reply]) -> Reply:
        if reply.status_code in (401, 403):
            raise self.failure("refuses the key", f"Put the right one in {KEY_VARIABLE}.")
        if reply.status_code != 200:
            failure = self.failure(
                f"answers {path} with HTTP {reply.status_code}{self._quoted(reply.text)}",
                "Finished shards are safe. Check the URL and the server's log, and try again.",
            )
            raise RefusedError(*failure.args) if reply.status_code == 400 else failure
        try:
            return msgspec.json.decode(reply.content, type=shape)
        except (ValueError, RecursionError):
            raise self.failure(
                f"answers {path} otherwise than vLLM does",
                "Check the URL, and use vLLM. SGLang, TGI and llama-server give no ranks.",
            ) from None

    def _quoted(self, text: str) -> str:
        """A reply may echo the key, with escapes of any kind, or cut short."""
        text = " ".join(self.without_key(text[:10_000]).split())[:300]
        pieces = (
            self._key[at : at + _KEY_FRAGMENT] for at in range(len(self._key) - _KEY_FRAGMENT + 1)
        )
        has_escapes = re.search(r"\\u00|%[0-9a-fA-F]{2}|&#", text)
        may_hold_key = self._key and (has_escapes or any(piece in text for piece in pieces))
        return "" if may_hold_key or not text else f" ({text})"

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


def _is_plain_url(url: str) -> bool:
    """Credentials and queries would end up in messages."""
    try:
        parts = urlsplit(url)
        has_host = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    has_extras = "@" in parts.netloc or parts.query or parts.fragment
    return parts.scheme in ("http", "https") and has_host and not has_extras
