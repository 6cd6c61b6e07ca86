"""A null corpus is real text with made-up dates, so that nothing in it changes over time.

Each kind bunches its texts in a way that real collections do. A maker takes a `Pool` of real
texts and a random generator, and returns a table with the columns `text` and `date`:

    frame = KINDS["hidden threads"](Pool.read("sotu"), np.random.default_rng(0))
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
from numpy.random import Generator

from corpora.dataset import Integers
from corpora.errors import InputError
from corpora.loading import load_corpus
from corpora.options import CorpusOptions

TEXTS, FIRST_YEAR, YEARS = 4_000, 2001, 12
THREAD = 25  # texts
_STORIES, _COPIES = 60, 25
_FEWEST_WORDS, _MOST_WORDS = 4, 40  # of a text; a longer one is cut
_FEWEST_TOPICS = 10
_AGENCIES = ("(AP)", "(Reuters)", "UPDATE 1 -", "BREAKING:", "Wire report:", "RT @newsdesk:")


@dataclass(frozen=True)
class Pool:
    """A pool holds distinct real texts, and the topics from which threads are drawn."""

    texts: pd.Series
    topics: list[Integers]  # the rows of each

    @classmethod
    def read(cls, corpus: str = "sotu") -> Self:
        """Read any dated corpus. Its clusters are the topics, or else its labels or its periods."""
        found = load_corpus(CorpusOptions(corpus), whole_texts=True)
        words, labels = found.words, found.labels.rows
        names = np.array(words.names, dtype=object)
        rows = np.split(words.rows.values, words.rows.offsets[1:-1])
        texts = pd.Series([" ".join(names[row[:_MOST_WORDS]]) for row in rows], dtype=object)
        usable = ~texts.duplicated().to_numpy() & (words.rows.lengths >= _FEWEST_WORDS)
        if usable.sum() < 2 * TEXTS:
            raise InputError(
                f"{corpus} has {usable.sum():,} usable texts; {2 * TEXTS:,} are needed."
            )
        first_labels = np.where(
            labels.lengths, np.append(labels.values, -1)[labels.offsets[:-1]], -1
        )
        for keys in (found.clusters, first_labels, found.timesteps):
            groups = pd.Series(np.arange(usable.sum())).groupby(keys[usable]).indices.values()
            topics = [rows for rows in groups if len(rows) >= 4 * THREAD]
            if len(topics) >= _FEWEST_TOPICS and sum(map(len, topics)) >= 2 * TEXTS:
                return cls(texts[usable].reset_index(drop=True), topics)
        raise InputError(f"{corpus} needs {_FEWEST_TOPICS} large clusters, labels or periods.")

    def sample(self, random: Generator, count: int) -> list[str]:
        """Draw unrelated texts."""
        return self.texts.iloc[random.choice(len(self.texts), count, replace=False)].tolist()

    def bunches(self, random: Generator, sizes: Integers) -> pd.DataFrame:
        """Draw a thread of each size from one topic, and no text twice.

        A thread is cut short if its topic runs out of texts.
        """
        unused = [random.permutation(rows).tolist() for rows in self.topics]
        rows: list[int] = []
        threads: list[int] = []
        for thread, size in enumerate(sizes.tolist()):
            room = np.minimum(list(map(len, unused)), size)
            topic = unused[random.choice(np.flatnonzero(room == room.max()))]
            rows += [topic.pop() for _ in range(room.max())]
            threads += [thread] * room.max()
        return pd.DataFrame({"text": self.texts.iloc[rows].tolist(), "thread_id": threads})


Maker = Callable[[Pool, Generator], pd.DataFrame]


def _years(random: Generator, count: int, years: int = YEARS) -> Integers:
    return FIRST_YEAR + random.integers(years, size=count)


def _made_up_word(random: Generator) -> str:
    return "".join(random.choice(list("bcdfghjklmnpqrstvwxz"), 7))


def plain(pool: Pool, random: Generator) -> pd.DataFrame:
    """Date unrelated texts at random."""
    return pd.DataFrame({"text": pool.sample(random, TEXTS), "date": _years(random, TEXTS)})


def _reposts(frame: pd.DataFrame, random: Generator) -> pd.DataFrame:
    stories = random.choice(len(frame), _STORIES, replace=False)
    return frame.iloc[np.repeat(stories, _COPIES)].reset_index(drop=True)


def copies(pool: Pool, random: Generator) -> pd.DataFrame:
    """Repost some texts many times in their own year."""
    frame = plain(pool, random)
    return pd.concat([frame, _reposts(frame, random)], ignore_index=True)


def spilt_copies(pool: Pool, random: Generator) -> pd.DataFrame:
    """Repost some texts many times, in their own year and the next two."""
    frame = plain(pool, random)
    reposts = _reposts(frame, random)
    delays = random.choice(3, len(reposts), p=[0.5, 0.3, 0.2])
    dates = FIRST_YEAR + (reposts["date"] - FIRST_YEAR + delays) % YEARS
    return pd.concat([frame, reposts.assign(date=dates)], ignore_index=True)


def retweets(pool: Pool, random: Generator) -> pd.DataFrame:
    """Repost some texts many times, each time with another handle and link."""
    frame = plain(pool, random)
    reposts = _reposts(frame, random)
    texts = [f"RT @user{n}: {text} https://t.co/{n}" for n, text in enumerate(reposts["text"])]
    return pd.concat([frame, reposts.assign(text=texts)], ignore_index=True)


def wire_copies(pool: Pool, random: Generator) -> pd.DataFrame:
    """Reprint some texts many times, under an agency's name and with a word edited out."""
    frame = plain(pool, random)
    reposts = _reposts(frame, random)

    def edited(text: str) -> str:
        words = text.split()
        del words[random.integers(len(words))]
        return " ".join([random.choice(_AGENCIES), *words])

    return pd.concat([frame, reposts.assign(text=reposts["text"].map(edited))], ignore_index=True)


def threads(pool: Pool, random: Generator, years: int = YEARS) -> pd.DataFrame:
    """Put each thread into one year. The column `thread_id` names it."""
    frame = pool.bunches(random, np.full(TEXTS // THREAD, THREAD))
    return frame.assign(date=_years(random, TEXTS, years)[frame["thread_id"]])


def hidden_threads(pool: Pool, random: Generator, years: int = YEARS) -> pd.DataFrame:
    """Make threads that no column names, and whose rows are not next to each other."""
    return _hidden(threads(pool, random, years), random)


def _hidden(frame: pd.DataFrame, random: Generator) -> pd.DataFrame:
    return frame.iloc[random.permutation(len(frame))][["text", "date"]].reset_index(drop=True)


def spanning_threads(pool: Pool, random: Generator) -> pd.DataFrame:
    """Make hidden threads, each of which lies half in one year and half in the next."""
    frame = threads(pool, random, YEARS + 1)
    frame["date"] -= random.integers(2, size=len(frame))
    return _hidden(frame[frame["date"].between(FIRST_YEAR, FIRST_YEAR + YEARS - 1)], random)


def lasting_threads(pool: Pool, random: Generator) -> pd.DataFrame:
    """Make hidden threads that last up to two months each, in two years dated by the day."""
    frame = pool.bunches(random, np.full(TEXTS // THREAD, THREAD))
    starts, lengths = random.integers(-30, 730, TEXTS), random.integers(1, 61, TEXTS)
    days = starts[frame["thread_id"]] + random.integers(lengths[frame["thread_id"]])
    frame["date"] = (np.datetime64(f"{FIRST_YEAR}-01-01") + days).astype(str)
    return _hidden(frame[(days >= 0) & (days < 730)], random)


def giant_threads(pool: Pool, random: Generator) -> pd.DataFrame:
    """Make hidden threads whose sizes follow Zipf's law, so that one can fill a year."""
    frame = pool.bunches(random, 600 // np.arange(1, 601))
    return _hidden(frame.assign(date=_years(random, TEXTS)[frame["thread_id"]]), random)


def author_bursts(pool: Pool, random: Generator) -> pd.DataFrame:
    """Add a few authors, each of whom writes much in one year and has a favourite word."""
    authors = int(random.integers(1, 9))
    bursts = pool.bunches(random, random.integers(30, 200, authors))
    favourites = np.array([_made_up_word(random) for _ in range(authors)], dtype=object)
    bursts["date"] = _years(random, authors)[bursts["thread_id"]]
    others = plain(pool, random)
    others = others[~others["text"].isin(bursts["text"])]
    bursts["text"] += " " + favourites[bursts["thread_id"]]
    return _hidden(pd.concat([others, bursts]), random)


def templates(pool: Pool, random: Generator) -> pd.DataFrame:
    """Add notices that fill in a form, each form being in use for one year."""
    frame, notices = plain(pool, random), []
    vocabulary = " ".join(frame["text"]).split()
    for form, year in zip(pool.sample(random, 20), _years(random, 20), strict=True):
        for _ in range(random.integers(10, 80)):
            words = form.split()[:12]
            for slot in range(1, len(words), 3):
                words[slot] = vocabulary[random.integers(len(vocabulary))]
            notices.append((" ".join(words), year))
    return pd.concat([frame, pd.DataFrame(notices, columns=["text", "date"])], ignore_index=True)


def uneven_periods(pool: Pool, random: Generator) -> pd.DataFrame:
    """Make hidden threads in a collection whose last year is thirty times the size of its first."""
    frame = pool.bunches(random, np.full(TEXTS // THREAD, THREAD))
    sizes = np.geomspace(1, 30, YEARS)
    years = FIRST_YEAR + random.choice(YEARS, TEXTS, p=sizes / sizes.sum())
    return _hidden(frame.assign(date=years[frame["thread_id"]]), random)


def few_periods(pool: Pool, random: Generator) -> pd.DataFrame:
    """Make hidden threads in two to seven years."""
    return hidden_threads(pool, random, int(random.integers(2, 8)))


def threads_and_reposts(pool: Pool, random: Generator, named: bool = True) -> pd.DataFrame:
    """Make threads, some of whose texts are reposted many times."""
    frame = threads(pool, random)
    frame = pd.concat([frame, _reposts(frame, random)], ignore_index=True)
    return frame if named else _hidden(frame, random)


KINDS: dict[str, Maker] = {
    "plain": plain,
    "copies": copies,
    "spilt copies": spilt_copies,
    "retweets": retweets,
    "wire copies": wire_copies,
    "templates": templates,
    "author bursts": author_bursts,
    "threads": threads,
    "hidden threads": hidden_threads,
    "spanning threads": spanning_threads,
    "lasting threads": lasting_threads,
    "giant threads": giant_threads,
    "uneven periods": uneven_periods,
    "few periods": few_periods,
    "threads and reposts": threads_and_reposts,
    "hidden threads and reposts": partial(threads_and_reposts, named=False),
}


def plant_word(
    frame: pd.DataFrame, word: str, year: int, share: float, random: Generator
) -> pd.DataFrame:
    """Put a word, at a random place, into a share of the texts from a year on."""

    def with_word(text: str) -> str:
        words = text.split()
        words.insert(random.integers(len(words) + 1), word)
        return " ".join(words)

    chosen = (frame["date"] >= year) & (random.random(len(frame)) < share)
    return frame.assign(text=frame["text"].mask(chosen, frame["text"][chosen].map(with_word)))
