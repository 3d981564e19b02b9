import re

# It opens with one character class, which lets the regex engine skip ahead quickly.
_END = re.compile(r"[。！？；!?\n.;](?:(?<![.;])[。！？；!?\n]*[”’」』）)\"']*\s*|(?<=[.;])[.;]{0,9}[\"')\]]{0,3}\s+)")
_ABBREVIATIONS = (" Mr", " Mrs", " Ms", " Dr", " St", " No", " Apt", " vs", "e.g", "i.e")


def sentences(text: str) -> list[str]:
    """Pieces that join back into `text`."""
    pieces, start = [], 0
    for match in _END.finditer(text):
        at, end = match.span()
        if text[at] == ".":
            initial = text[at - 1 : at].isupper() and not text[at - 2 : at - 1].isalnum()
            if initial or text.endswith(_ABBREVIATIONS, 0, at):
                continue
        elif end == at + 1:
            if text[at] == "?" and "://" in text[max(start, at - 200) : at]:
                continue
        elif text[end : end + 1] in ("的", "，", "、", ",") and not text[end - 1].isspace():
            continue  # a quotation inside a longer sentence
        pieces.append(text[start:end])
        start = end
    return [*pieces, text[start:]] if start < len(text) else pieces
