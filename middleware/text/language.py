import re
from typing import Literal

Language = Literal["en", "zh"]

HAN = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
_HAN_CHARACTER = re.compile(f"[{HAN}]")
_KANA = re.compile("[\u3040-\u30ff]")
_LATIN_WORD = re.compile("[A-Za-z]+")


def language(text: str) -> Language:
    """The language for the gateway's own headings: Chinese, or else English."""
    sample = text[:2000]
    if sample.isascii() or not _HAN_CHARACTER.search(sample) or _KANA.search(sample):
        return "en"
    return "zh" if len(_HAN_CHARACTER.findall(sample)) > len(_LATIN_WORD.findall(sample)) else "en"
