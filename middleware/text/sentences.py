import re

_END = re.compile(r"[。！？；!?\n]+[”’」』）)\"']*\s*|[.;]+[\"')\]]*\s+")
_ABBREVIATION = re.compile(r"(?:\b(?:Mr|Mrs|Ms|Dr|St|No|Apt|vs|e\.g|i\.e|[A-Z]))$")


def sentences(text: str) -> list[str]:
    """Pieces that join back into `text`."""
    pieces, start = [], 0
    for end in _END.finditer(text):
        at = end.start()
        in_url = text[at] == "?" and end.end() == at + 1 and "://" in text[max(start, at - 200) : at]
        in_quotation = end.group()[-1] in '”’」』）)"' and text[end.end() : end.end() + 1] in ("的", "，", "、", ",")
        if in_url or in_quotation or (text[at] == "." and _ABBREVIATION.search(text, max(at - 4, 0), at)):
            continue
        pieces.append(text[start : end.end()])
        start = end.end()
    return [*pieces, text[start:]] if start < len(text) else pieces
