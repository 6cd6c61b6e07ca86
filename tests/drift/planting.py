"""Made-up corpora without drift, and a way to plant some."""

import itertools

import numpy as np
import pandas as pd

WORDS = ["".join(letters) for letters in itertools.product("bdklmnst", "aeiou", "bdklmnst")]
ZIPF = 1 / np.arange(1, len(WORDS) + 1) / (1 / np.arange(1, len(WORDS) + 1)).sum()


def steady(seed=0, texts=100, years=12):
    """As many texts in each year from 2000 on, all from one distribution of words."""
    random = np.random.default_rng(seed)
    words = random.choice(WORDS, (texts * years, 12), p=ZIPF)
    return pd.DataFrame(
        {
            "text": [" ".join(row[: random.integers(6, 13)]) for row in words],
            "year": np.repeat(np.arange(2000, 2000 + years), texts),
            "label": np.resize(["red", "green"], texts * years),
        }
    )


def with_days(frame):
    """Give each text a day in its year, in the column `date`."""
    days = pd.to_timedelta(np.random.default_rng(0).integers(365, size=len(frame)), "D")
    return frame.assign(date=pd.to_datetime(frame.year.astype(str), format="%Y") + days)


def plant(frame, words, first, last, share=0.3, among=True):
    """Put words after the first one of a share of the texts from one year to another."""
    drawn = np.random.default_rng(list(words.encode())).random(len(frame)) < share
    chosen = frame.year.between(first, last) & drawn & among
    changed = frame.text.str.replace(" ", f" {words} ", n=1)
    return frame.assign(text=changed.where(chosen, frame.text))
