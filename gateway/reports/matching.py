"""Search: every word, in any order, whatever the letter case or the kind of apostrophe."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import ColumnElement, FunctionElement, and_, literal, or_
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

_ALIKE = ("'’‘ʼ`´＇", "σςΣ", "iIİı")
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
_WORD = re.compile(f"([{_UNSPACED}]+)|[^\\s，。？！、；：{_UNSPACED}]+")
_AROUND_A_WORD = ',.?!;:()"“”„«»「」（）¿¡' + _ALIKE[0]
_MAX_TERMS = 40
#: Spellings, of which a text must hold one.
Term = tuple[str, ...]


def terms_of(search: str) -> list[Term]:
    """The longest first, since it rules out the most."""
    terms = sorted(dict.fromkeys(_terms(search)), key=lambda term: (len(term), -len(term[0])))
    return terms[:_MAX_TERMS] or [(search,)]


def _terms(search: str) -> Iterator[Term]:
    for word in _WORD.finditer(search):
        if (run := word[1]) and len(run) > 2:
            # Where no spaces part the words, each character must be found beside one of its neighbours.
            pairs = [run[start : start + 2] for start in range(len(run) - 1)]
            yield from (tuple(pairs[max(place - 1, 0) : place + 1]) for place in range(len(run)))
        elif bare := word[0].strip(_AROUND_A_WORD):
            yield (bare,)


def has_terms(text: str, terms: Sequence[Term]) -> bool:
    return all(any(re.search(_regex(word), text) for word in term) for term in terms)


def matches(search: str, columns: Sequence[ColumnElement[Any]]) -> ColumnElement[bool]:
    return and_(*(or_(*(_holds(column, word) for word in term for column in columns)) for term in terms_of(search)))


def _forms(character: str) -> str:
    cases = {form for form in (character, character.lower(), character.upper()) if len(form) == 1}
    return next((alike for alike in _ALIKE if character in alike), "".join(sorted(cases)))


def _regex(word: str) -> str:
    return "".join(f"[{forms}]" if len(forms := _forms(each)) > 1 else re.escape(each) for each in word)


def _holds(column: ColumnElement[Any], word: str) -> ColumnElement[bool]:
    """LIKE is quick, but knows only ASCII's cases. So it has a blank for any other letter, which a pattern checks."""
    blanks = [len(_forms(each)) > 1 and not (each.isascii() and each.isalpha()) for each in word]
    like = "".join("_" if blank else re.sub("[%_/]", r"/\g<0>", each) for each, blank in zip(word, blanks, strict=True))
    roughly = _Like(column, literal(f"%{like}%"))
    if not any(blanks):
        return roughly
    glob = "".join(f"[{forms}]" if len(forms := _forms(each)) > 1 or each in "*?[" else each for each in word)
    exactly = _Fits(column, literal(f"*{glob}*"), literal(_regex(word)))
    return exactly if all(blanks) else roughly & exactly


class _Like(FunctionElement[bool]):
    """ILIKE. For SQLite, whose LIKE ignores case already, SQLAlchemy's own copies every text to lower case."""

    inherit_cache = True


class _Fits(FunctionElement[bool]):
    """A text, then one pattern in two forms: for SQLite's GLOB and as PostgreSQL's regular expression."""

    inherit_cache = True


@compiles(_Like)
def _like(element: _Like, compiler: SQLCompiler, **options: Any) -> str:
    text, pattern = (compiler.process(clause, **options) for clause in element.clauses)
    return f"{text} {'LIKE' if compiler.dialect.name == 'sqlite' else 'ILIKE'} {pattern} ESCAPE '/'"


@compiles(_Fits)
def _fits(element: _Fits, compiler: SQLCompiler, **options: Any) -> str:
    text, glob, regex = element.clauses
    operator, pattern = ("GLOB", glob) if compiler.dialect.name == "sqlite" else ("~", regex)
    return f"{compiler.process(text, **options)} {operator} {compiler.process(pattern, **options)}"
