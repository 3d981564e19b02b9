"""What a reader is given."""

import io
import json
from dataclasses import dataclass, field
from zipfile import ZipFile

from gateway.errors import UsageError
from middleware.cache import MIB

_MAX_UNPACKED = 1024 * MIB
ENCODING_ADVICE = "add it with --encoding, such as --encoding gbk or --encoding cp1252"


class Unreadable(UsageError):
    """The message is the cause, without the file's name."""


@dataclass(frozen=True, slots=True)
class File:
    #: Without its folder and type.
    name: str
    data: bytes
    encoding: str | None = None
    #: The row that names a table's columns, or 0 if none does. None leaves it to the reader.
    header_row: int | None = None
    #: What was left out or guessed, for the operator.
    notes: list[str] = field(default_factory=list)

    def lines(self) -> io.TextIOWrapper:
        encoding = self.encoding or json.detect_encoding(self.data)  # which honours byte-order marks
        return io.TextIOWrapper(io.BytesIO(self.data), encoding)

    @property
    def text(self) -> str:
        text = self.lines().read()
        if "\0" in text:
            raise Unreadable("it holds binary data, not text")
        return text.removeprefix("\ufeff")

    def package(self) -> ZipFile:
        """The parts of an Office file."""
        if self.data.startswith(b"\xd0\xcf\x11\xe0"):
            raise Unreadable("it has a password, or is in the format of Office 2003; save it again without either")
        package = ZipFile(io.BytesIO(self.data))
        if sum(part.file_size for part in package.infolist()) > _MAX_UNPACKED:
            raise Unreadable(f"it unpacks to over {_MAX_UNPACKED // MIB} MiB; split it")
        return package

    def left_out(self, count: int, thing: str, why: str = "") -> None:
        if count:
            self.notes.append(f"left out {count:,} {thing}{'s' * (count > 1)} {why}".rstrip())
