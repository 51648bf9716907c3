"""Conversations, as OpenAI's `messages` or as ShareGPT's `conversations`."""

import math
from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np

from ranklaw.corpus.documents import Conversation, Document
from ranklaw.corpus.fields import list_of, parsed
from ranklaw.errors import RanklawError
from ranklaw.files.records import Record

_ROLES = {
    **{role: role for role in ("system", "developer", "user", "assistant", "tool", "ipython")},
    "human": "user",
    **dict.fromkeys(["gpt", "chatgpt", "function_call"], "assistant"),
    **dict.fromkeys(["function", "observation"], "tool"),
}


def conversation_document(record: Record, fields: list[str]) -> Document:
    """Of several fields, such as a prompt and a completion, only the last one's turns count."""
    parts = [_plain(list_of(record, field)) for field in fields]
    listed = enumerate(chain.from_iterable(parts), 1)
    messages = [_message(item, f"{record.place}, message {n}") for n, item in listed]
    prompt = messages[: len(messages) - len(parts[-1])]
    if system := _plain(record.get("system")):  # ShareGPT keeps it beside the turns.
        first = _message(
            {"role": "system", "content": system}, f"{record.place}, its system prompt"
        )
        if first["content"] not in [message["content"] for message in messages[:1]]:
            messages.insert(0, first)
    shots = sum(message["role"] == "assistant" for message in prompt)
    return chat_document(Conversation(messages, _tools(record) or None, shots))


def chat_document(conversation: Conversation) -> Document:
    text = "\n".join(message["content"] for message in conversation.messages)
    return Document(text, conversation=conversation)


def _message(given: Any, place: str) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise RanklawError(f"{place} is not an object. Give it a role and a content.")
    role = given.get("role", given.get("from"))
    if not (known_role := _ROLES.get(str(role).strip().lower())):
        raise RanklawError(f"{place} has the role {role!r}. Use system, user, assistant or tool.")
    calls = given.get("tool_calls") or given.get("function_call")
    content = given.get("content", given.get("value", "" if calls else None))
    if str(role).strip().lower() == "function_call":
        calls, content = content, ""
    if isinstance(content, list) and all(_is_text_part(part) for part in content):
        content = "".join(part["text"] for part in content)
    if not isinstance(content, str):
        raise RanklawError(f"{place} has no text, or more than text. Give its content as a string.")
    others = {key: given[key] for key in given if key not in ("from", "value", "function_call")}
    if calls:
        others["tool_calls"] = [
            _call(call, place) for call in _objects(calls, f"{place}, its call")
        ]
    return others | {"role": known_role, "content": content}


def _tools(record: Record) -> list[dict[str, Any]]:
    given = _plain(record.get("tools"))
    return list(map(_as_function, _objects(given, f"{record.place}: 'tools'"))) if given else []


def _call(given: dict[str, Any], place: str) -> dict[str, Any]:
    """Templates take arguments as an object, where OpenAI's API gives them as JSON text."""
    call = _as_function(given)
    function = call.get("function")
    if isinstance(function, dict) and isinstance(arguments := function.get("arguments"), str):
        return call | {"function": function | {"arguments": parsed(arguments, place)}}
    return call


def _as_function(given: dict[str, Any]) -> dict[str, Any]:
    if "function" in given or "name" not in given:
        return given
    outer: dict[str, Any] = {key: given[key] for key in ("id", "type") if key in given}
    inner = {key: given[key] for key in given if key not in outer}
    return {"type": "function", **outer, "function": inner}


def _objects(given: Any, place: str) -> list[dict[str, Any]]:
    value = parsed(given, place) if isinstance(given, str) else given
    listed = value if isinstance(value, list) else [value]
    listed = [parsed(item, place) if isinstance(item, str) else item for item in listed]
    if not all(isinstance(item, dict) for item in listed):
        raise RanklawError(f"{place} is not valid JSON. Give an object, or a list of them.")
    return listed


def _is_text_part(part: Any) -> bool:
    return isinstance(part, dict) and isinstance(part.get("text"), str)


def _plain(value: Any) -> Any:
    """Parquet gives every message every key, as null, and pandas gives arrays for lists."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | np.ndarray):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return None if math.isnan(value) else float(value)
    return value
