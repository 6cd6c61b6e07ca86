"""This module ranks words by their movement, and describes each."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd

from analysis.drift.counts import Floats
from analysis.drift.meaning.movement import LEVEL, Movement, shuffle_test
from analysis.drift.meaning.uses import WORD, Uses, choose_uses
from analysis.drift.sample import FEWEST_BLOCKS
from analysis.drift.terms import Terms
from analysis.drift.texts import Texts, folded
from corpora.dataset import Flags, Integers

ENGLISH_ENCODER = "google-bert/bert-base-uncased"
MULTILINGUAL_ENCODER = "google-bert/bert-base-multilingual-cased"
PEER_SHARE = 0.75  # of its peers must have moved less than a word that is called changed
_LISTED, _PEERS, _FEWEST_PEERS = 50, 100, 10
_EXAMPLES, _COMPANIONS, _FILLER_WORDS = 2, 6, 30
_ENGLISH, _ENGLISH_SHARE = {"the", "of", "and", "to", "for", "with", "is", "on"}, 0.05
_SCALING_USES = 20_000


class Encoder(Protocol):
    name: str

    def __call__(self, passages: Sequence[str], spans: Integers) -> Floats:
        """Return a vector for each span of characters [spans, (passage, start, end)]."""


def load_encoder(name: str | None, texts: Texts) -> Encoder:
    """Load the named encoder, or the default one for the texts' language."""
    from analysis.drift.meaning.encoder import HubEncoder  # which nothing else needs torch for

    is_english = texts.are_among(_ENGLISH).sum() >= _ENGLISH_SHARE * texts.is_word.sum()
    return HubEncoder(name or (ENGLISH_ENCODER if is_english else MULTILINGUAL_ENCODER))


def rank_meanings(
    terms: Terms,
    boilerplate: Flags,
    named: Sequence[str],
    encoder: Encoder,
    random: np.random.Generator,
) -> dict[str, Any]:
    """Describe the named words, or else the frequent words that moved most clearly."""
    uses = choose_uses(terms, boilerplate, named, random)
    vectors = encoder(uses.cleaned, uses.table[["passage", "start", "end"]].to_numpy())
    words = _Words(terms, uses, vectors)
    length = int(terms.everything.blocks.max()) + 1
    table = words.measure(length, random)
    table = table.sort_values("score", ascending=False, kind="stable")
    # Among a thousand words, chance gives the highest scores to rare ones with many senses.
    # So only the words that beat the shuffles are in order of score, and the rest follow by q.
    by_evidence = table.iloc[np.argsort(np.maximum(table["q"].to_numpy(), LEVEL), kind="stable")]
    listed = table[table.index.isin(named)] if named else by_evidence.head(_LISTED)
    peers = table.drop(listed.index) if named and len(table) >= len(listed) + _PEERS else table
    records = [words.record(word, listed.loc[word], peers, random) for word in listed.index]
    return {
        "meaning": records,
        "meaning_search": {
            "encoder": encoder.name,
            "words": len(table),
            "can_tell": length >= FEWEST_BLOCKS and len(table) > _FEWEST_PEERS,
            "unscored": [word for word in named if word not in table.index],
        },
    }


@dataclass
class _Words:
    terms: Terms
    uses: Uses
    vectors: Floats  # [uses, dimensions]

    def __post_init__(self) -> None:
        # A use past the encoder's longest text has no vector.
        table = self.uses.table[self.vectors.any(axis=1)]
        periods = pd.Series(self.terms.texts.periods[table["text"]], table.index)
        self._rows = {
            str(word): group.index.to_numpy()
            for word, group in periods.groupby(table["word"])
            if group.nunique() > 1
        }
        if self._rows:
            # A few dimensions of an encoder are huge, and would otherwise decide every cosine.
            some = self.vectors[:: -(-len(self.vectors) // _SCALING_USES)].astype(np.float32)
            self._mean, self._deviation = some.mean(axis=0), np.maximum(some.std(axis=0), 1e-6)

    def movement(self, word: str) -> Movement:
        rows = self._rows[word]
        texts = self.uses.table["text"].to_numpy()[rows]
        vectors = (self.vectors[rows].astype(np.float32) - self._mean) / self._deviation
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
        return Movement(
            vectors, self.terms.texts.periods[texts], self.terms.everything.blocks[texts]
        )

    def measure(self, blocks: int, random: np.random.Generator) -> pd.DataFrame:
        """Return each word's `score`, its `count` in the corpus and its `q`."""
        scores, likeness = [], []
        for movement in map(self.movement, self._rows):
            scores.append(movement.score)
            likeness.append(movement.likeness_of_blocks(blocks))
        can_test = blocks >= FEWEST_BLOCKS and likeness
        q_values = shuffle_test(np.array(likeness), random) if can_test else np.ones(len(scores))
        counts = [
            len(self.terms.places(word) if word in self.terms.numbers else rows)
            for word, rows in self._rows.items()
        ]
        return pd.DataFrame({"score": scores, "count": counts, "q": q_values}, list(self._rows))

    def record(
        self, word: str, measured: pd.Series, table: pd.DataFrame, random: np.random.Generator
    ) -> dict[str, Any]:
        movement, labels = self.movement(word), self.terms.texts.labels
        others = table.drop(word, errors="ignore")
        nearest = np.argsort(
            np.abs(np.log(others["count"].to_numpy() / measured["count"])), kind="stable"
        )
        peers = others["score"].to_numpy()[nearest[:_PEERS]]
        above = float(np.sum(peers < measured["score"]) / max(len(peers), 1))
        low, high = movement.score_interval()
        earliest, latest = movement.cut_interval(random)
        return {
            "word": word,
            "score": round(movement.score, 5),
            "ci_low": round(low, 5),
            "ci_high": round(high, 5),
            "changed": bool(
                measured["q"] <= LEVEL and above >= PEER_SHARE and len(peers) >= _FEWEST_PEERS
            ),
            "q": round(float(measured["q"]), 4),
            "above_peers": round(above, 3),
            "period": labels[movement.cut],
            "earliest": labels[earliest],
            "latest": labels[latest],
            "uses": len(movement.periods),
            **self._sides(word, movement),
        }

    def _sides(self, word: str, movement: Movement) -> dict[str, Any]:
        """Give the quotations and companions that are typical of one side and not the other."""
        numbers = self.uses.table["passage"].to_numpy()[self._rows[word]]
        fillers, novelty = {word, *self.terms.names[:_FILLER_WORDS]}, movement.novelty()
        rows = [np.flatnonzero(side) for side in (~movement.is_later, movement.is_later)]
        beside = [
            sorted(set(WORD.findall(folded(self.uses.cleaned[number]))) - fillers)
            for number in numbers
        ]
        counts = [Counter(companion for row in side for companion in beside[row]) for side in rows]
        sides = {}
        for name, own, other in (("before", 0, 1), ("after", 1, 0)):
            # Among the newer half of the uses, the typical ones are those most like the rest of it.
            novel = rows[own][novelty[rows[own]] >= np.median(novelty[rows[own]])]
            means = [movement.vectors[chosen].mean(axis=0) for chosen in (novel, rows[other])]
            typical = novel[np.argsort(-movement.vectors[novel] @ (means[0] - means[1]))][
                :_EXAMPLES
            ]
            scale = len(rows[own]) / len(rows[other])
            merits = {
                companion: count * np.log(count / (scale * (counts[other][companion] + 1)))
                for companion, count in counts[own].items()
                if count > 1 and companion in self.terms.numbers
            }
            best = sorted(merits, key=merits.__getitem__, reverse=True)[:_COMPANIONS]
            sides[name] = {
                "companions": [companion for companion in best if merits[companion] > 0],
                "examples": [
                    {
                        "period": self.terms.texts.labels[movement.periods[row]],
                        "text": self.uses.passages[numbers[row]],
                    }
                    for row in typical
                ],
            }
        return sides
