"""Synthetic dated text whose drift is known.

A document is a run of "function word, topic word" pairs, and its label is its commonest topic.
With drift, the popular topics move steadily from the first to the last as the years pass.
Without it, every year has the same mixture, so the date tells nothing.
"""

from dataclasses import dataclass

import numpy as np

from corpora.dataset import SPECIAL_WORDS, Dataset, Documents

FIRST_YEAR = 2000
FUNCTION_WORDS = ("the", "of", "and", "with")
TOPICS = ("amber", "birch", "coral", "delta", "ember", "fjord")
ENDINGS = ("ing", "ed", "er", "ly", "ish")
VOCABULARY = (*SPECIAL_WORDS, *FUNCTION_WORDS, *(t + e for t in TOPICS for e in ENDINGS))


@dataclass(frozen=True)
class Record:
    text: str
    year: int
    label: str


def topic_shares(timestep, timesteps, drift):
    position = timestep / max(1, timesteps - 1) if drift else 0.5
    weights = np.exp(-2.5 * np.abs(np.linspace(0, 1, len(TOPICS)) - position) * (1 + drift))
    return weights / weights.sum()


def planted_records(counts=(100,) * 8, drift=True, seed=0):
    """Raw texts with years and labels; `counts` gives each year's number of documents."""
    random = np.random.default_rng(seed)
    records = []
    for timestep, count in enumerate(counts):
        shares = topic_shares(timestep, len(counts), drift)
        for _ in range(count):
            topics = random.choice(len(TOPICS), size=random.integers(2, 6), p=shares)
            starts, endings = random.integers([[len(FUNCTION_WORDS)], [len(ENDINGS)]], size=(2, 5))
            pairs = zip(starts, topics, endings, strict=False)
            text = " ".join(f"{FUNCTION_WORDS[s]} {TOPICS[t]}{ENDINGS[e]}" for s, t, e in pairs)
            label = TOPICS[np.bincount(topics).argmax()]
            records.append(Record(text, FIRST_YEAR + timestep, label))
    return records


def planted_dataset(
    counts=(100,) * 8, drift=True, seed=0, setting="prediction", train_timesteps=None
):
    records = planted_records(counts, drift, seed)
    documents = Documents.from_lists(
        [[VOCABULARY.index(word) for word in record.text.split()] for record in records],
        [record.year - FIRST_YEAR for record in records],
        [[TOPICS.index(record.label)] for record in records],
    )
    if setting == "prediction":
        known = train_timesteps or 3 * len(counts) // 4
        split = np.sign(documents.timesteps - known) + 1
    else:
        known = len(counts)
        split = np.digitize(np.arange(len(documents)) % 10, [6, 7])
    splits = (documents.take(split == part) for part in range(3))
    return Dataset(setting, VOCABULARY, len(counts), known, TOPICS, False, *splits)


def fashion_records(per_year=300, years=12):
    """Texts of two labels that keep their words, two that change them, and one that is new."""
    random, records = np.random.default_rng(0), []
    labels = ["steady a", "steady b", "fashion a", "fashion b", "newcomer"]
    for year in range(years):
        for label in random.choice(labels[: 4 + (year >= 8)], per_year).tolist():
            number = random.integers(40) + (8 * year if "fashion" in label else 0)
            words = [f"{label[0]}{label[-1]}{number}"]
            words += [f"filler{number}" for number in random.integers(200, size=5)]
            records.append(Record(" ".join(random.permutation(words)), FIRST_YEAR + year, label))
    return records


def shuffled(documents):
    """The order in which `tfidf` reads its texts."""
    return documents.take(np.random.default_rng(0).permutation(len(documents)))
