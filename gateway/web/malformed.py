"""aiohttp reports a request that it cannot parse by quoting the line at fault, which may hold a key."""

import logging
import re

from gateway.call import REDACTED
from gateway.upstream.transport import CREDENTIAL_HEADERS

_FAULT = re.compile(r"[A-Za-z -]{,80}")
_CREDENTIAL = re.compile("|".join(CREDENTIAL_HEADERS), re.IGNORECASE)


def _without_the_line(record: logging.LogRecord) -> bool:
    error = record.exc_info[1] if record.exc_info else None
    if getattr(error, "code", None) == 400:
        said = str(getattr(error, "message", "")).strip()
        fault, header = _FAULT.match(said), _CREDENTIAL.search(said)
        place = f", in {header[0]}: {REDACTED}" if header else ""
        record.msg = f"A malformed request was refused: {fault[0].strip() if fault else ''}{place}"
        record.args, record.exc_info, record.exc_text = None, None, None
    return True


server_logger = logging.getLogger("aiohttp.server")
server_logger.addFilter(_without_the_line)
