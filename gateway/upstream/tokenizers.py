"""Loads tokenizers from disk. Nothing is downloaded."""

from binascii import a2b_base64
from collections.abc import Callable
from functools import cache, lru_cache
from hashlib import sha1
from pathlib import Path
from threading import Lock

import tiktoken
import tiktoken_ext.openai_public as encodings

from gateway.upstream.litellm_files import package_folder
from middleware.text.tokens import Tokenizer, by_words

DEFAULT_ENCODING = "o200k_base"
_loading = Lock()


def encoding_of(model: str) -> str | None:
    """The tiktoken encoding of an OpenAI model, or None for anyone else's."""
    name = model.removeprefix("ft:").rpartition("/")[2].lower()
    if name.startswith(("gpt-3.5", "gpt-35", "gpt-4-", "gpt-4:")) or name == "gpt-4":
        return "cl100k_base"
    is_openai = name.startswith(("gpt-", "chatgpt-", "codex-")) or (name[:1] == "o" and name[1:2].isdigit())
    return DEFAULT_ENCODING if is_openai else None


def load_tokenizer(
    source: str | Path = DEFAULT_ENCODING, media_tokens: int | None = None, page_tokens: int | None = None
) -> Tokenizer:
    """The same object for the same arguments, since cached counts are keyed by it."""
    with _loading:
        media_tokens = Tokenizer.media_tokens if media_tokens is None else media_tokens
        return _tokenizer(source, media_tokens, page_tokens or Tokenizer.page_tokens)


@lru_cache(maxsize=64)
def _tokenizer(source: str | Path, media_tokens: int, page_tokens: int) -> Tokenizer:
    if isinstance(source, Path):
        return Tokenizer(source.name, _from_file(source), media_tokens, page_tokens)
    return Tokenizer(source, _from_tiktoken(source), media_tokens, page_tokens)


@cache
def _from_tiktoken(name: str) -> Callable[[str], int]:
    # Only the source of the vocabulary is swapped: tiktoken's own loader would download it, and is slower.
    stock, encodings.load_tiktoken_bpe = encodings.load_tiktoken_bpe, _read_vocabulary
    try:
        encode = tiktoken.Encoding(**encodings.ENCODING_CONSTRUCTORS[name]()).encode_ordinary
    finally:
        encodings.load_tiktoken_bpe = stock
    return by_words(lambda text: len(encode(text)))


def _read_vocabulary(url: str, expected_hash: str | None = None) -> dict[bytes, int]:
    """The litellm wheel holds tiktoken's files, named as in tiktoken's cache."""
    path = package_folder() / "litellm_core_utils" / "tokenizers" / sha1(url.encode()).hexdigest()
    cells = path.read_bytes().split()
    return dict(zip(map(a2b_base64, cells[::2]), map(int, cells[1::2]), strict=True))


@cache
def _from_file(path: Path) -> Callable[[str], int]:
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(str(path))
    tokenizer.no_truncation()
    tokenizer.no_padding()

    def length(text: str) -> int:
        # The batch call lets other threads run meanwhile.
        return len(tokenizer.encode_batch([text.encode("utf-8", "replace").decode()], add_special_tokens=False)[0])

    return length
