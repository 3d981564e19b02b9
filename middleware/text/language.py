import re
from typing import Literal

Language = Literal["en", "zh"]

HAN = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
_HAN_RUN = re.compile(f"[{HAN}][{HAN}]*")
_KANA = re.compile("[\u3040-\u30ff]")
_LATIN_WORD = re.compile("[A-Za-z][A-Za-z]*")


def language(text: str) -> Language:
    """The language for the gateway's own headings: Chinese, or else English."""
    sample = text[:2000]
    if sample.isascii() or not (runs := _HAN_RUN.findall(sample)) or _KANA.search(sample):
        return "en"
    han = sum(map(len, runs))
    return "zh" if 2 * han > len(sample) or han > len(_LATIN_WORD.findall(sample)) else "en"
