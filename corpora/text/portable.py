"""This module writes a corpus's way of reading text for Hugging Face's `tokenizers` library.

An exported model can then read raw text without our code. The patterns are the tokeniser's own.
"""

from collections.abc import Iterator

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from corpora.dataset import END, SPECIAL_WORDS, UNKNOWN, Dataset
from corpora.text import tokeniser as rules
from corpora.text.subwords import merged_pairs

# A pattern cannot decode every HTML entity. The ampersand is last, so that none is decoded twice.
_ENTITIES = {
    "&lt;": "<",
    "&gt;": ">",
    "&quot;|&#34;": '"',
    "&apos;|&#0?39;|&#x27;": "'",
    "&nbsp;": " ",
    "&#x200[Bb];": "\u200b",
    "&amp;": "&",
}
_SPACES = r"[\s\p{Z}\x{b}\x{1c}-\x{1f}\x{85}]+"
_WORD_START, _WORD_END = "(?<![^ ])", "(?![^ ])"


def _replace(pattern: str, replacement: str) -> normalizers.Normalizer:
    """Read a pattern as Arrow does, for which \\d, \\s and \\b know only ASCII."""
    # What Arrow calls the flag s, this library calls m.
    return normalizers.Replace(Regex(f"(?DSW){pattern.replace('(?is)', '(?im)')}"), replacement)


def _space_after(pattern: str) -> normalizers.Normalizer:
    return _replace(rf"(?:{pattern})\K", " ")


def _steps(tokeniser: rules.Tokeniser) -> Iterator[normalizers.Normalizer]:
    if tokeniser.html:
        yield _replace(rules.MARKUP, " ")
    yield _replace(_SPACES, " ")
    if tokeniser.pretokenised:
        yield _replace(f"{_WORD_START}{SPECIAL_WORDS[END]}{_WORD_END}", "")
        return
    yield from (_replace(*entity) for entity in _ENTITIES.items())
    yield normalizers.NFKC()
    yield _replace(r"\p{Cased}\p{Case_Ignorable}*\KΣ(?!\p{Case_Ignorable}*\p{Cased})", "ς")
    yield normalizers.Lowercase()  # which, unlike Python, knows no final sigma
    yield from (_replace(*rewrite) for rewrite in tokeniser.rewrites)
    yield _space_after(tokeniser.token)
    if tokeniser.one_spelling:
        yield _replace(*rules.DOTTED_I)
        yield _space_after(f"{_WORD_START}(?:{rules.ELIDED})'(?={rules.VOWEL})")
    if tokeniser.numbers_as_n:
        yield _replace(f"{_WORD_START}{tokeniser.number}{_WORD_END}", "N")


def word_splitter(tokeniser: rules.Tokeniser, model: models.Model | None = None) -> Tokenizer:
    """Make a tokenizer whose normalizer writes a text's words with one space after each."""
    tidying = _replace(_SPACES, " "), normalizers.Strip(), _space_after(r"[^ ]\z")
    splitter = Tokenizer(model or models.WordLevel())
    splitter.normalizer = normalizers.Sequence([*_steps(tokeniser), *tidying])
    return splitter


def portable_tokeniser(tokeniser: rules.Tokeniser, data: Dataset, running_text: bool) -> Tokenizer:
    """Make a tokenizer that gives a text the ids that it has in a dataset, its end included."""
    ids, end = {word: index for index, word in enumerate(data.vocabulary)}, SPECIAL_WORDS[END]
    if data.merges is None:
        portable = word_splitter(tokeniser, models.WordLevel(ids, SPECIAL_WORDS[UNKNOWN]))
        portable.pre_tokenizer = pre_tokenizers.CharDelimiterSplit(" ")
    else:
        portable = word_splitter(tokeniser, models.BPE(ids, merged_pairs(data.merges)))
        words = pre_tokenizers.Split(" ", "merged_with_previous")
        as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        portable.pre_tokenizer = pre_tokenizers.Sequence([words, as_bytes])
        portable.decoder = decoders.ByteLevel()
    template = f"{end} $A {end}" if running_text else f"$A {end}"
    portable.post_processor = processors.TemplateProcessing(template, special_tokens=[(end, END)])
    return portable
