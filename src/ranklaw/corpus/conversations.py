"""Conversations, as OpenAI's `messages` or as ShareGPT's `conversations`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ranklaw.corpus.documents import Conversation, Document
from ranklaw.corpus.fields import list_of
from ranklaw.errors import RanklawError
from ranklaw.files.records import Record

_ROLES = {
    **{role: role for role in ("system", "developer", "user", "assistant", "tool", "ipython")},
    "human": "user",
    **dict.fromkeys(["gpt", "chatgpt", "function_call"], "assistant"),
    **dict.fromkeys(["function", "observation"], "tool"),
}


def conversation_document(record: Record, field: str) -> Document:
    listed = enumerate(list_of(record, field), 1)
    messages = [_message(_plain(item), f"{record.place}, message {n}") for n, item in listed]
    system = record.get("system")  # ShareGPT keeps it beside the turns.
    if system and isinstance(system, str) and messages and messages[0]["role"] != "system":
        messages.insert(0, {"role": "system", "content": system})
    tools = _plain(list_of(record, "tools")) if record.get("tools") else None
    return chat_document(Conversation(messages, tools or None))


def chat_document(conversation: Conversation) -> Document:
    text = "\n".join(message["content"] for message in conversation.messages)
    return Document(text, conversation=conversation)


def _message(given: Any, place: str) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise RanklawError(f"{place} is not an object. Give it a role and a content.")
    role = given.get("role", given.get("from"))
    if not (known_role := _ROLES.get(str(role).strip().lower())):
        raise RanklawError(f"{place} has the role {role!r}. Use system, user, assistant or tool.")
    content = given.get("content", given.get("value", "" if given.get("tool_calls") else None))
    if isinstance(content, list) and all(_is_text_part(part) for part in content):
        content = "".join(part["text"] for part in content)
    if not isinstance(content, str):
        raise RanklawError(f"{place} has no text, or more than text. Give its content as a string.")
    others = {key: value for key, value in given.items() if key not in ("from", "value")}
    return others | {"role": known_role, "content": content}


def _is_text_part(part: Any) -> bool:
    return isinstance(part, dict) and isinstance(part.get("text"), str)


def _plain(value: Any) -> Any:
    """Parquet gives every message every key, as null, and pandas gives arrays for lists."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | np.ndarray):
        return [_plain(item) for item in value]
    return float(value) if isinstance(value, float) else value
