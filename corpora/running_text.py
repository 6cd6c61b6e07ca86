"""Running text becomes a corpus with one timestep and one setting, which is stored as `static`."""

from itertools import islice

import numpy as np

from corpora.copies import COPIES, find_originals
from corpora.corpus import Corpus
from corpora.dataset import SPECIAL_WORDS, SPLITS, TEST, TRAIN, UNKNOWN, Integers, Split
from corpora.errors import InputError
from corpora.fingerprint import corpus_fingerprint, row_hashes
from corpora.options import CorpusOptions
from corpora.presets import Preset
from corpora.readers.labels import no_labels
from corpora.splits.assignment import RUNNING_TEXT
from corpora.text.encoding import split_long
from corpora.text.tokeniser import Tokeniser
from corpora.time.periods import Period
from corpora.time.timeline import Timeline

# Neighbouring lines share a topic, so significance tests take whole blocks of them as their units.
BLOCK_TOKENS, MIN_BLOCKS = 1_000, 30
_SHARES = np.array([0.8, 0.1, 0.1])  # of max_tokens, by split
_FOR_DATED_TEXT = (
    *("text_column", "time_column", "label_column", "cluster_column", "split_column", "id_column"),
    *("label_file", "label_separator", "period", "train_until", "date_order"),
    *("shuffle_dates", "equal_timesteps", "rewind"),
)


def load_running_text(
    options: CorpusOptions, preset: Preset, tokeniser: Tokeniser | None
) -> Corpus:
    """Read and tokenise running text, keeping the order of its lines."""
    _refuse_dated_options(options)
    if options.subwords:
        raise InputError(f"{options.corpus} is running text, and subwords need dated text.")
    source = preset.read(options)
    texts, codes = source.rows["text"].to_numpy(), source.rows["split"].to_numpy()
    pretokenised = options.pretokenised
    if pretokenised is None:
        pretokenised = any(SPECIAL_WORDS[UNKNOWN] in line for line in texts[codes == TRAIN])
        if pretokenised:
            source.notes.append("The training text holds <unk>, so it is taken as pre-tokenised.")
    tokeniser = tokeniser or Tokeniser(pretokenised, links=True, one_spelling=True)
    words = tokeniser(texts)
    source.drop(empty := words.rows.lengths == 0, "empty line")
    words, codes = words.take(np.flatnonzero(~empty)), codes[~empty]
    hashes = row_hashes(words)
    fingerprint = corpus_fingerprint(hashes, np.arange(len(codes)), no_labels(len(codes)))
    if not (source.original or preset.is_builtin):
        # Training text is read as one stream, so it stays whole, and held-out lines give way.
        originals = find_originals(words, hashes, int((codes != TEST).sum()))
        source.drop(is_copy := (originals != np.arange(len(codes))) & (codes != TRAIN), COPIES)
        words, codes = words.take(np.flatnonzero(~is_copy)), codes[~is_copy]

    chunks, rows, _ = split_long(words, options.max_length or preset.max_length, source.notes)
    codes, lengths = codes[rows], chunks.rows.lengths + 1
    wanted = _places(codes, lengths) < (options.max_tokens or np.inf) * _SHARES[codes]
    # Whole, pretokenised text has its rare words replaced already; a part of it has new ones.
    min_count = (1 if pretokenised else preset.min_count) if wanted[codes == TRAIN].all() else 2
    kept, codes, lengths = np.flatnonzero(wanted), codes[wanted], lengths[wanted]
    facts = preset.facts(source, tokeniser, options) | {
        "fingerprint": fingerprint,
        "documents_read": len(rows),
        "no_labels_reason": "Running text has no labels.",
    }
    return Corpus(
        chunks.take(kept),
        no_labels(len(kept)),
        timesteps=np.zeros(len(kept), dtype=np.int64),
        ids=kept,
        clusters=_blocks(codes, lengths),
        splits={RUNNING_TEXT: Split(codes, 1)},
        timeline=Timeline(Period("step"), 0, 1),
        min_count=options.min_count or min_count,
        max_vocabulary=options.max_vocabulary,
        facts=facts,
        examples=[
            {"text": " ".join(line.split())[:200]} for line in islice(filter(str.strip, texts), 3)
        ],
    )


def _refuse_dated_options(options: CorpusOptions) -> None:
    declined = {
        "label_column": options.declines_labels,
        "cluster_column": options.declines_clusters,
    }
    for key in _FOR_DATED_TEXT:
        if getattr(options, key) and not declined.get(key):
            raise InputError(
                f"{options.corpus} is running text, without columns, dates or labels, "
                f"so {key} does not apply."
            )


def _totals(codes: Integers, lengths: Integers) -> Integers:
    return np.bincount(codes, lengths, len(SPLITS)).astype(np.int64)


def _places(codes: Integers, lengths: Integers) -> Integers:
    """Return the token at which each line starts within its own split."""
    totals = _totals(codes, lengths)
    return np.cumsum(lengths) - lengths - (np.cumsum(totals) - totals)[codes]


def _blocks(codes: Integers, lengths: Integers) -> Integers:
    totals = _totals(codes, lengths)
    counts = np.maximum(totals // BLOCK_TOKENS, MIN_BLOCKS)  # [splits]
    within = _places(codes, lengths) * counts[codes] // totals[codes]
    return (np.cumsum(counts) - counts)[codes] + within
