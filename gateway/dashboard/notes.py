"""Whether a session's pinned notes reach the model."""

from collections.abc import Sequence

from gateway.config import Config
from gateway.upstream.tokenizers import load_tokenizer
from middleware.codec import Json
from middleware.layers.notes import Notes
from middleware.text.quoting import line


def notes_not_sent(config: Config, notes: Sequence[str], latest: Json | None, sent: str | None) -> dict[str, str]:
    """Why, for each note that is not. `sent` is the notes in the `latest` request's prompt, if the log holds that."""
    if not notes or config.settings.shadow:
        return dict.fromkeys(notes, "shadow mode forwards requests untouched")
    mode = config.modes.find(latest["mode"] or "") if latest else None
    mode = mode or config.modes[config.settings.mode]
    layer = None if mode.definition.untouched else mode.layer(Notes.name)
    if not isinstance(layer, Notes):
        return dict.fromkeys(notes, f"the mode {mode.name} sends no notes")
    tokenizer = load_tokenizer()
    warning = (latest and latest["warning"]) or ""
    reasons = {}
    for note, fits in zip(notes, layer.within_limit(notes, tokenizer), strict=True):
        if sent is not None and line(f"- {note}") in f"{sent}\n":
            continue
        if not fits:
            size = f"it takes {tokenizer.count(note):,} tokens"
            reasons[note] = f"{size}, and `notes.limit` of {mode.name} is {layer.limit:,} for all, newest first"
        elif "pinned notes did not fit" in warning:
            reasons[note] = "the latest request's budget left too little room for the notes"
        elif "notes were left out" in warning:
            reasons[note] = "the history is held upstream"
        elif sent is not None:
            reasons[note] = "it was not in the latest request. If it was pinned since, it joins the next"
    return reasons
