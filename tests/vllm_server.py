"""A small server that answers as vLLM 0.32 does, from a real model, and can misbehave."""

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
    root: str
    name: str = "m"
    adapters: dict = field(default_factory=dict)  # Each one's folder and model, by name.
    fingerprint: str = "vllm-0.32.0-c2617b06"
    key: str = ""
    context: int = 2048
    max_logprobs: int = 20
    has_ranks: bool = True
    is_rounded: bool = False
    noise: float = 0.0  # In 16 bits, its numbers depend on what else is in the batch.
    shift: float = 0.0
    # What befalls the next completions: a status, a reply, "slow", a function, or None for nothing.
    mishaps: list = field(default_factory=list)
    dies_after: float = float("inf")
    completions: int = 0
    # Its own, since a request still in flight would disturb a model that the test is building.
    generator: torch.Generator = field(default_factory=lambda: torch.Generator().manual_seed(0))

    def reply(self, path, body, authorization):
        if self.key and authorization != f"Bearer {self.key}":
            return 401, {"error": "Unauthorized"}
        if path == "/v1/models":
            return 200, {"object": "list", "data": self.cards()}
        if path == "/version":
            return 200, {"version": "0.32.0"}
        if path == "/tokenize":
            ids = self.tokenizer(body["prompt"], add_special_tokens=False).input_ids
            return 200, {"count": len(ids), "max_model_len": self.context, "tokens": ids}
        self.completions += 1
        if self.completions > self.dies_after:
            return None, None
        match self.mishaps.pop(0) if self.mishaps else None:
            case "slow":
                time.sleep(1.5)
            case int(status):
                return error(status, f"No, {authorization}")
            case (status, reply):
                return status, reply
            case change if change:
                change()
        return self.completion(body)

    def cards(self):
        base = {"id": self.name, "root": self.root, "parent": None, "max_model_len": self.context}
        adapters = [
            {"id": name, "root": folder, "parent": self.name, "max_model_len": None}
            for name, (folder, _) in self.adapters.items()
        ]
        return [card | {"object": "model", "owned_by": "vllm"} for card in [base, *adapters]]

    def completion(self, body):
        models = {self.name: self.model} | {name: own[1] for name, own in self.adapters.items()}
        (ids,), top = body["prompt"], body["prompt_logprobs"]
        if body["model"] not in models:
            return error(404, f"The model `{body['model']}` does not exist.")
        if top > self.max_logprobs:
            return error(400, f"Requested prompt logprobs of {top}, which is greater than allowed")
        if body["max_tokens"] < 1 or len(ids) + body["max_tokens"] > self.context:
            return error(400, f"This model's maximum context length is {self.context} tokens.")
        positions = self.positions(models[body["model"]], ids, top) if self.has_ranks else None
        choice = {"index": 0, "text": " in", "logprobs": None, "prompt_logprobs": positions}
        return 200, {"choices": [choice], "system_fingerprint": self.fingerprint}

    @torch.no_grad()
    def positions(self, model, ids, top):
        logits = model(torch.tensor([ids])).logits[0]
        logits += self.noise * torch.randn(logits.shape, generator=self.generator)
        if self.is_rounded:
            logits = (logits + 30).bfloat16().float()
        positions = [None]
        for row, token in zip(logits.log_softmax(1), ids[1:], strict=False):
            # The true token comes first. If it is in the top list too, its place there wins.
            ranks = {token: int((row >= row[token]).sum())}
            ranks |= {other: place for place, other in enumerate(row.topk(top)[1].tolist(), 1)}
            positions.append({n: self.entry(n, row[n].item(), ranks[n]) for n in ranks})
        return positions

    def entry(self, token, logprob, rank):
        text = self.tokenizer.backend_tokenizer.decode([token])
        return {"logprob": logprob - self.shift, "rank": rank, "decoded_token": text}


def error(status, message):
    return status, {"error": {"message": message, "type": "BadRequestError", "code": status}}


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
                self.wfile.write((reply if isinstance(reply, str) else json.dumps(reply)).encode())

        do_GET = do_POST = answer

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None  # A client that has timed out no longer listens.
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
