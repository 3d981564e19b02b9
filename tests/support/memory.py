"""Reading the layers out of a forwarded prompt."""

import re

from tests.support.conversations import requests_of


def block(seen, kind):
    """The text of a layer, all its chapters together, or None."""
    found = re.findall(rf'<context kind="{kind}">(.*?)</context>', seen.text, re.DOTALL)
    return "".join(found) if found else None


async def converse(gateway, messages, mode="summary", budget=2500, **options):
    for request in requests_of(messages):
        await gateway.chat(request, mode, budget, **options)
        await gateway.services.jobs.idle()
