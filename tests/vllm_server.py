"""A small server that answers in vLLM's format from a real model, and can misbehave."""

import json
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import torch


@dataclass
class Behaviour:
    model: object
    tokenizer: object
    name: str
    key: str = ""
    context: int = 2048
    has_ranks: bool = True
    is_rounded: bool = False
    # What befalls the next completions: a status, "slow", or None for nothing.
    mishaps: list = field(default_factory=list)
    dies_after: float = float("inf")
    completions: int = 0

    def reply(self, path, body, authorization):
        if self.key and authorization != f"Bearer {self.key}":
            return 401, {"error": "Unauthorized"}
        if path == "/v1/models":
            return 200, {"data": [{"id": "m", "root": self.name, "max_model_len": self.context}]}
        if path == "/tokenize":
            return 200, {
                "tokens": self.tokenizer(body["prompt"], add_special_tokens=False).input_ids
            }
        self.completions += 1
        if self.completions > self.dies_after:
            return None, None
        mishap = self.mishaps.pop(0) if self.mishaps else None
        if mishap == "slow":
            time.sleep(1.5)
        elif mishap or body["max_tokens"] < 1:
            return mishap or 400, {"error": {"message": f"No, {authorization}"}}
        choices = [
            {"prompt_logprobs": self.ranks(ids, body["prompt_logprobs"])} for ids in body["prompt"]
        ]
        return 200, {"choices": choices, "system_fingerprint": "vllm-0.32.0-64e5826f"}

    @torch.no_grad()
    def ranks(self, ids, top):
        if not self.has_ranks:
            return None
        logits = self.model(torch.tensor([ids])).logits[0]
        positions = [None]
        for row, token in zip(
            logits.bfloat16() if self.is_rounded else logits, ids[1:], strict=False
        ):
            places = {token: int((row >= row[token]).sum())}
            places |= {other: place for place, other in enumerate(row.topk(top)[1].tolist(), 1)}
            logprobs = row.float().log_softmax(0).tolist()
            positions.append(
                {
                    n: {
                        "logprob": logprobs[n],
                        "rank": rank,
                        "decoded_token": self.tokenizer.decode(n),
                    }
                    for n, rank in places.items()
                }
            )
        return positions


@contextmanager
def serving(behaviour):
    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
            status, reply = behaviour.reply(self.path, body, self.headers.get("Authorization"))
            if status:
                self.send_response(status)
                self.send_header("Location", "/elsewhere")
                self.end_headers()
                self.wfile.write(json.dumps(reply).encode())

        do_GET = do_POST = answer

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None  # A client that has timed out no longer listens.
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
