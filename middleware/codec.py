"""JSON and hashing that survive half an emoji, which JavaScript clients send after slicing a string."""

import json
from hashlib import blake2b
from typing import Any

import msgspec

Json = dict[str, Any]

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
_split_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_split_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
# msgspec refuses unpaired surrogate escapes. Bytes that UTF-8 never uses hide them while it splits.
_SURROGATE_MASKS = ((b"\\ud", b"\\u0000\xff"), (b"\\uD", b"\\u0000\xfe"))
_SCAN_BYTES = 1 << 18


def dumps(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return _encode(value).encode("utf-8", "backslashreplace")  # slower, but it takes unpaired surrogates


def loads(data: bytes) -> Any:
    try:
        return msgspec.json.decode(data)
    except msgspec.DecodeError:
        return json.loads(data.decode())  # slower, but it takes unpaired surrogates


def printable(text: str) -> str:
    """`text` as databases and terminals can take it: no lone surrogate, no NUL."""
    return text.encode("utf-8", "replace").decode().replace("\0", "\ufffd")


def fingerprint(*parts: bytes) -> bytes:
    return blake2b(b"\0".join(parts), digest_size=16).digest()


def split_object(data: bytes) -> dict[str, bytes]:
    """An object's values as the bytes that came."""
    try:
        return {key: bytes(value) for key, value in _split_object(data).items()}
    except msgspec.DecodeError:
        return {key: _unmask(value) for key, value in _split_object(_mask(data)).items()}


def split_array(data: bytes) -> list[bytes]:
    try:
        return [bytes(item) for item in _split_array(data)]
    except msgspec.DecodeError:
        return list(map(_unmask, _split_array(_mask(data))))


def has_more_values(data: bytes, limit: int) -> bool:
    """Whether JSON has over `limit` commas and opening brackets outside its strings, without building it."""
    if len(data) <= limit:
        return False
    data = data.replace(b"\\\\", b"").replace(b'\\"', b"") if b'\\"' in data else data
    values = quotes = 0
    for start in range(0, len(data), _SCAN_BYTES):
        pieces = data[start : start + _SCAN_BYTES].split(b'"')
        outside = b"".join(pieces[quotes % 2 :: 2])
        quotes += len(pieces) - 1
        if (values := values + sum(map(outside.count, b",[{"))) > limit:
            return True
    return False


def join_object(fields: dict[str, bytes]) -> bytes:
    return b"{%b}" % b",".join([b"%b:%b" % (msgspec.json.encode(k), v) for k, v in fields.items()])


def join_array(items: list[bytes]) -> bytes:
    return b"[%b]" % b",".join(items)


def _mask(data: bytes) -> bytes:
    data.decode()  # only valid UTF-8 is sure to hold no mask already
    for escape, mask in _SURROGATE_MASKS:
        data = data.replace(escape, mask)
    return data


def _unmask(raw: msgspec.Raw) -> bytes:
    data = bytes(raw)
    for escape, mask in _SURROGATE_MASKS:
        data = data.replace(mask, escape)
    return data
