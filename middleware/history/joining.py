"""Where the latest messages that a client sent belong in the history that is stored."""

from collections.abc import Sequence
from typing import NamedTuple

from middleware.codec import dumps, fingerprint
from middleware.wire.base import unmarked
from middleware.wire.message import Message


class Step(NamedTuple):
    """A message, with the system messages that stand just before it."""

    #: One byte for the speaker, and a hash of the meaning.
    digest: bytes
    messages: Sequence[Message]

    @property
    def is_reply(self) -> bool:
        return self.digest.startswith(b"a")

    def stored(self) -> list[bytes]:
        """Without the client's cache markers, which would pile up past the provider's limit."""
        return [_unmarked(message) if message.content.marked else message.raw for message in self.messages]


def steps_of(messages: Sequence[Message]) -> list[Step]:
    steps, start = [], 0
    for end, message in enumerate(messages, 1):
        if message.role != "system":
            content = message.content
            # A call that is made again has a new id, and its result must not be joined to the old one.
            ids = [call.id for call in content.calls] + [result.call_id for result in content.results]
            digest = fingerprint(message.digest, *(text.encode("utf-8", "replace") for text in ids))
            steps.append(Step(message.role[0].encode() + digest, messages[start:end]))
            start = end
    return steps


def replies_end(steps: Sequence[Step], start: int) -> int:
    return next((at for at in range(start, len(steps)) if not steps[at].is_reply), len(steps))


def overlap_with_the_end(stored: Sequence[bytes], steps: Sequence[Step]) -> int:
    """The most `steps` that end the `stored` digests and are followed by a reply, whatever that says."""
    digests = [step.digest for step in steps]
    for count in range(min(len(stored), len(steps) - 1), 0, -1):
        if digests[count - 1] == stored[-1] and steps[count].is_reply and digests[:count] == stored[-count:]:
            return count
    return 0


def is_evidence(steps: Sequence[Step], start: int, end: int) -> bool:
    """Whether finding these steps shows where all belong. A stock reply alone may stand anywhere."""
    if any(not step.is_reply for step in steps[start:end]):
        return True
    return end > start and not any(step.is_reply for step in steps[end:])


def _unmarked(message: Message) -> bytes:
    def plain(value: object) -> object:
        if isinstance(value, list):
            return list(map(plain, value))
        if not isinstance(value, dict):
            return value
        return {key: plain(item) if key in ("content", "tool_calls") else item for key, item in unmarked(value).items()}

    return dumps(plain(message.data()))
