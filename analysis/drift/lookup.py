"""Any word can be looked up, whether it changed or not: by name, or in the page's search box."""

import base64
import gzip
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from analysis.drift import wording
from analysis.drift.seasons import Season
from analysis.drift.words import Words, evenly_spread

_EXAMPLES = 4
# The index is made smaller until it fits: first some quotations go, then the rarest terms.
_INDEX_BYTES, _INDEX_EXAMPLES, _MOST_COUNTS = 2_200_000, 2, 6_000_000


@dataclass(frozen=True)
class Lookup:
    words: Words
    seasons: dict[str, Season]

    def record(self, typed: str) -> dict[str, Any]:
        """Count and quote a word or a phrase of any length, and say whether it changed."""
        terms, texts = self.words.terms, self.words.terms.texts
        name, written = texts.term_of(typed), texts.find(texts.tokens_of([typed])[0])
        places = terms.places(name) if name in terms.numbers else written[~terms.left_out[written]]
        return {
            "word": name,
            "change": self._change(name),
            "verdict": self.verdict(name) if len(written) else wording.NO_USE,
            "count": len(places),
            "left_out": int(terms.left_out[written].sum()),
            "counts": texts.uses_by_period(places).tolist(),
            "examples": [
                texts.quote(token, name)
                for token in evenly_spread(places if len(places) else written, _EXAMPLES)
            ],
        }

    def verdict(self, name: str) -> str:
        """Say in a sentence what the tests found."""
        labels = self.words.terms.texts.labels
        if change := self._change(name):
            return wording.changed(change["kind"], change)
        for respelling in self.words.trends.respellings:
            if name in (respelling.earlier, respelling.later):
                return wording.respelt(
                    respelling.earlier, respelling.later, labels[respelling.period]
                )
        return wording.NO_CHANGE if name in self._tested else wording.NOT_TESTED

    def index(self) -> str:
        """Pack every tested term's counts, verdict and quotations, as JSON in gzip in Base64."""
        terms, texts = self.words.terms, self.words.terms.texts
        names = sorted(self._tested, key=lambda name: (-len(terms.places(name)), name))
        found = {*self.words.trends.found, *self.seasons}
        names = sorted(names, key=lambda name: name not in found)
        names = names[: _MOST_COUNTS // len(texts.labels)]
        counts = [texts.uses_by_period(terms.places(name)).tolist() for name in names]
        verdicts = [self.verdict(name) for name in names]
        quotes: list[list[list[str]]] = [[] for _ in names]
        wanted = [
            (token, number)
            for number, name in enumerate(names)
            for token in evenly_spread(terms.places(name), _INDEX_EXAMPLES)
        ]
        for token, number in sorted(wanted):
            quotes[number].append(list(texts.quote(token, names[number]).values()))
        entries = list(zip(names, verdicts, counts, quotes, strict=True))
        packed = _packed(entries)
        for first, kept in ((len(found), 1), (0, 1), (len(names) // 2, 0)):
            if len(packed) > _INDEX_BYTES:
                for quoted in quotes[first:]:
                    del quoted[kept:]
                packed = _packed(entries)
        while len(packed) > _INDEX_BYTES:
            del entries[int(0.95 * len(entries) * _INDEX_BYTES / len(packed)) :]
            packed = _packed(entries)
        return base64.b64encode(packed).decode()

    @cached_property
    def _tested(self) -> set[str]:
        return {*self.words.trends.sample.names, *self.seasons}

    def _change(self, name: str) -> dict[str, str] | None:
        if season := self.seasons.get(name):
            return {"kind": "seasonal", "from": season.first, "until": season.last}
        if trend := self.words.trends.found.get(name):
            return {"kind": trend.window.kind} | trend.window.dates(self.words.terms.texts.labels)
        return None


def _packed(entries: list[Any]) -> bytes:
    text = json.dumps(entries, ensure_ascii=False, separators=(",", ":"))
    return gzip.compress(text.encode(errors="replace"), 6, mtime=0)
