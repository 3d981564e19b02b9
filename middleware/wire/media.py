"""How long an inline document, recording or video is, since providers count those by the page or the second."""

import binascii
import re
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

_DATA_FIELDS = ("data", "file_data", "url", "file", "input_audio", "video_url", "image_url", "audio_url")
_PAGE = re.compile(rb"/Type\s{0,9}/Page(?![a-zA-Z])")
_OBJECT_STREAM = re.compile(rb"/ObjStm.{0,300}?stream\r?\n", re.DOTALL)
_MAX_STREAMS, _MAX_STREAM_BYTES = 200, 1 << 18
_MAX_SECONDS = 24 * 3600
# For containers whose length is not read: 128 kbit/s of sound, and 2 Mbit/s of video.
_SOUND_BYTES_A_SECOND, _VIDEO_BYTES_A_SECOND = 16_000, 250_000


@dataclass(frozen=True, slots=True)
class Extent:
    pages: int = 0
    sound_seconds: float = 0
    video_seconds: float = 0

    def __add__(self, other: "Extent") -> "Extent":
        sound, video = self.sound_seconds + other.sound_seconds, self.video_seconds + other.video_seconds
        return Extent(self.pages + other.pages, sound, video)


UNKNOWN = Extent()


def extent_of(part: Any) -> Extent:
    """Of a content part in any wire format. A link or a file's id tells nothing, and an image has no extent."""
    if isinstance(part, dict):
        return sum((extent_of(part[name]) for name in _DATA_FIELDS if name in part), UNKNOWN)
    if not isinstance(part, str):
        return UNKNOWN
    start = part.find(",", 0, 200) + 1 if part.startswith("data:") else 0
    try:
        head = binascii.a2b_base64(part[start : start + 64])
        if head.startswith(b"%PDF"):
            return Extent(pages=_pages(binascii.a2b_base64(part[start:])))
        if head[4:8] == b"ftyp":
            return _movie(binascii.a2b_base64(part[start:]))
    except (ValueError, struct.error):
        return UNKNOWN
    size = (len(part) - start) * 3 // 4
    if head[8:16] == b"WAVEfmt ":
        return Extent(sound_seconds=size / max(int.from_bytes(head[28:32], "little"), 4000))
    if head.startswith((b"ID3", b"\xff\xfb", b"\xff\xf3", b"OggS", b"fLaC")):
        return Extent(sound_seconds=size / _SOUND_BYTES_A_SECOND)
    return Extent(video_seconds=size / _VIDEO_BYTES_A_SECOND) if head.startswith(b"\x1aE\xdf\xa3") else UNKNOWN


def _pages(pdf: bytes) -> int:
    """A PDF library would do, but it is an optional extra, and its time on a hostile file has no bound."""
    return sum(len(_PAGE.findall(objects)) for objects in (pdf, *_compressed_objects(pdf)))


def _compressed_objects(pdf: bytes) -> Iterator[bytes]:
    for found in islice(_OBJECT_STREAM.finditer(pdf), _MAX_STREAMS):
        try:
            yield zlib.decompressobj().decompress(pdf[found.end() : found.end() + _MAX_STREAM_BYTES], _MAX_STREAM_BYTES)
        except zlib.error:
            continue


def _movie(mp4: bytes) -> Extent:
    if (header := mp4.find(b"mvhd")) < 0:
        return UNKNOWN  # such as a HEIC image
    layout = ">4x16xIQ" if mp4[header + 4 : header + 5] == b"\1" else ">4x8xII"
    ticks_a_second, ticks = struct.unpack_from(layout, mp4, header + 4)
    seconds = min(ticks / max(ticks_a_second, 1), _MAX_SECONDS)
    return Extent(sound_seconds=seconds) if mp4[8:11] == b"M4A" else Extent(video_seconds=seconds)
