"""CPU seconds to read and split text with no break, at sizes that double. Linear growth doubles the time."""

import base64
import random
import time

from gateway.knowledge.readers import read_sections
from gateway.knowledge.splitting import split

TEXTS = {
    "Chinese": lambda size: "退款政策说明" * (size // 6),
    "base64": lambda size: base64.b64encode(random.Random(0).randbytes(size * 3 // 4)).decode(),
    "words": lambda size: "refund policy " * (size // 14),
}
SIZES = (100_000, 200_000, 400_000, 800_000)


def seconds(name, text):
    started = time.process_time()
    for section in read_sections(name, text.encode()):
        split(section, 250)
    return time.process_time() - started


if __name__ == "__main__":
    print(f"{'characters':<16}" + "".join(f"{size:>10,}" for size in SIZES))
    for name in ("a.txt", "a.md", "a.html"):
        seconds(name, "Loads the libraries.")
        for kind, make in TEXTS.items():
            print(f"{kind + ' ' + name[1:]:<16}" + "".join(f"{seconds(name, make(size)):>10.2f}" for size in SIZES))
