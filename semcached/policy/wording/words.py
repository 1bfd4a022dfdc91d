"""Turns tokens into a language's plain words: contractions spelled out, Chinese segmented, courtesies removed."""

import re
from collections.abc import Iterator, Sequence

from semcached.policy.wording.frequency import zipf
from semcached.policy.wording.tokens import HAN, Token, word_token
from semcached.policy.wording.vocabulary import Vocabulary

LONGEST_COURTESY = 8
LONGEST_UNSPACED_WORD = 5
_HAN = re.compile(f"[{HAN}]")
# A dictionary word must not hide a negation, a numeral or a "before".
_SPLIT_OUT = re.compile("[不没沒无無未非]|^[二两三四五六七八九十百千万]|^一[天周年个月]|..[前后]$")


def plain_words(tokens: Sequence[Token], vocabulary: Vocabulary) -> list[Token]:
    words: list[Token] = []
    for token in tokens:
        if token.shape != "word":
            words.append(token)
        elif vocabulary.rules.unspaced and _HAN.match(token.text):
            words += map(word_token, _segments(token.text, vocabulary))
        elif long := vocabulary.short.get(token.raw) or vocabulary.spelled_out(token.text):
            words += [token] if len(token.raw) == 1 and token.raw.isupper() and words else map(word_token, long)
        else:
            words.append(token)
    return words


def _segments(run: str, vocabulary: Vocabulary) -> Iterator[str]:
    """Longest word first."""
    while run:
        for length in range(min(len(run), LONGEST_UNSPACED_WORD), 0, -1):
            word = run[:length]
            if word in vocabulary.words or (zipf(word, vocabulary.language) and not _SPLIT_OUT.search(word)):
                break
        yield word
        run = run[len(word) :]


def without_courtesy(words: Sequence[Token], vocabulary: Vocabulary) -> Sequence[Token]:
    while length := _courtesy_length(words, vocabulary, at_end=False):
        if _is_subject(words[0], words[length], len(words) - length, vocabulary):
            break
        words = words[length:]
    while length := _courtesy_length(words, vocabulary, at_end=True):
        if _is_subject(words[-1], words[-length - 1], len(words) - length, vocabulary):
            break
        words = words[:-length]
    return words


def _is_subject(courtesy: Token, beside: Token, others: int, vocabulary: Vocabulary) -> bool:
    """In "the French for thanks" and "what does it mean to say 🙏", the courtesy is what is asked about."""
    if courtesy.shape == "break" or beside.shape != "word":
        return False
    sense, _ = vocabulary.match((beside.text,), (vocabulary.stem(beside.text),), 0, opens_clause=False)
    return sense.use in ("role", "instruction") if sense else others == 1 and not vocabulary.rules.unspaced


def _courtesy_length(words: Sequence[Token], vocabulary: Vocabulary, *, at_end: bool) -> int:
    """Never the whole text."""
    if len(words) > 1 and words[-at_end].shape in ("break", "mark"):
        return 1
    if not words or words[-at_end].text not in vocabulary.courtesy_words:
        return 0
    edge = words[1:][-LONGEST_COURTESY:] if at_end else words[:-1][:LONGEST_COURTESY]
    texts = tuple(word.text for word in edge)
    for length in range(len(texts), 0, -1):
        if (texts[-length:] if at_end else texts[:length]) in vocabulary.courtesy:
            return length
    return 0
