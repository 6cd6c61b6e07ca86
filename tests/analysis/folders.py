"""Study folders with planted results, written by the real writer."""

import zlib
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from corpora.dataset import SPECIAL_WORDS, Dataset, Documents
from study.plan.study import Study
from study.store.definition import Definition
from study.store.ids import FLOORS, ModelName
from study.store.writer import FolderWriter
from tests.corpora.helpers import load_rows

TITLES = {"lstm": "LSTM", "dt": "DT", "dwe": "DWE", "drlm-id": "DRLM-Id", "drlm": "DRLM"}
# Loss per token against the LSTM's
EFFECTS = {"dt": 0.08, "drlm-id": -0.03, "drlm": -0.06, "dwe-f": -0.05, "drlm-f": -0.06}
SPACE = {
    "input_dropout": {"low": 0.0, "high": 0.5, "log": False},
    "learning_rate": {"low": 0.001, "high": 0.1, "log": True},
}
SCHEDULE = {
    "intervals": [1],
    "updates": [5, 6],
    "cutoffs": [4, 5, 6, 7],
    "cutoff_tokens": 1000,
}
STEPS, TRAINED, DOCUMENTS = 10, 5, 60


def pieces_of(texts, place):
    """A real dataset of subwords, whose documents are numbered and dated as a planted study's."""
    rows = [{"text": t, "date": f"{2000 + n // DOCUMENTS}-06-01"} for n, t in enumerate(texts)]
    return load_rows(place, rows, subwords=300, train_until="2004").dataset("prediction")


def any_pieces(place):
    """The same, of texts that matter only in that none is a copy of another."""
    return pieces_of(
        [f"{a}{b} {c}x" for a, b, c in product("abcdefghij", repeat=3)][: STEPS * DOCUMENTS], place
    )


class PlantedStudy:
    def __init__(self, **changes):
        self.name, self.builtin, self.budget = "speeches", None, "quick"
        self.models, self.settings = list(TITLES), ["prediction", "modeling"]
        self.trials, self.seeds, self.seconds = 6, 3, 1.0
        self.labels, self.multi_label = ["a", "b", "c", "d"], False
        self.words = ["internet", "jobs", "railway", "treaty"]
        self.effects, self.known_effects, self.slopes = EFFECTS, None, {}
        self.cluster_size, self.shuffle_dates, self.dated_label = 3, False, False
        self.skip, self.diverge = lambda run_id: False, lambda run_id: False
        self.settled = True  # the searches' trials score alike, so that they have little luck
        self.period_noise = 0  # of each model's loss, drawn anew for each period
        self.counts_follow = 1  # the text uses its words as the models expect; -1 is the opposite
        self.unigram, self.skills = 200.0, {"drlm": 3}
        self.recipes, self.unlabelled, self.shared_dates = {}, {}, True
        self.controls = {"stopped": 0.2, "recent": 0.7}  # their shares of a -F model's effect
        self.pieces = None  # a real dataset of subwords, with the same documents
        self.cutoffs = {}  # of the pretrained models; those with adaptation "none" are untouched
        self.source, self.leaks = "some/model", {}  # a leak lowers the loss up to a timestep
        self.leak = 0.5
        assert set(changes) <= set(vars(self))
        vars(self).update(changes)

    def write(self, path):
        with FolderWriter(path) as writer:
            datasets = dict.fromkeys(self.settings, self.dataset())
            writer.define(Definition(**self.definition()), self.corpus(), datasets)
            invocation = (
                {"started": "2030-01-02T03:04:05", "command": f"python -m study.tune --out {path}"}
                | {"version": "0.1.0", "commit": "abc123", "python": "3.11", "workers": 2}
                | {"libraries": {"numpy": "2"}, "hardware": "a CPU"}
            )
            writer.write_provenance([invocation])
            study = Study(path)
            while todo := [
                run_id
                for run_id, needs in study.plan.items()
                if run_id not in study.finished
                and not self.skip(run_id)
                and all(need in study.finished for need in needs)
                and run_id.trial != -1
            ]:
                for run_id in todo:
                    study.add(writer.add_run(run_id, *self.run(run_id)))
        return path

    def definition(self):
        network = {"units": 40, "layers": 1, "tokens_per_step": 512, "epochs": 5, "steps": None}
        config = {key: getattr(self, key) for key in ("budget", "models", "settings", "trials")}
        config |= {"seeds": self.seeds, "seed": 0, "network": network}
        config["recipe"] = self.recipes
        config |= {"corpus": {"corpus": self.name}, "search": {"lag": 1, "prune": True}}
        models = {
            name: {
                "title": TITLES.get(name, name if "-" in name else name.title()),
                "adapts": name in ("lstm", "dwe", "drlm", "pretrained-drlm"),
                "skip_gram": name in ("dt", "dwe"),
            }
            for name in self.models
        }
        for name, cutoff in self.cutoffs.items():
            models[name]["pretrained"] = {
                "source": self.source,
                "revision": "f00",
                "cutoff": cutoff,
            }
        searches = {
            f"{setting}/{name}": {"recipe": self.recipe(name), "space": self.space(name)}
            for setting in self.settings
            for name in models
        }
        study = {"name": self.name, "config": config, "models": models, "searches": searches}
        if "staleness" in self.settings:
            study["schedule"] = SCHEDULE
        return study | ({"unlabelled": self.unlabelled} if self.unlabelled else {})

    def untouched(self, model):
        return self.recipe(model).get("adaptation") == "none"

    def space(self, model):
        return {} if self.untouched(model) else SPACE

    def recipe(self, model):
        if model in self.cutoffs:
            usual = {"source": self.source, "adaptation": "lora", "conditioning": "none"}
            return usual | self.recipes.get(model, {})
        return {"layers": 1, "units": 40, "epochs": 5, "steps": 0} | self.recipes.get(model, {})

    def corpus(self):
        counts = {"train": 300, "valid": 60, "test": 240}
        facts = {"vocabulary": 500, "documents": counts, "tokens": counts}
        facts |= {"repeated": {"valid": 0, "test": 1}, "unigram_perplexity": self.unigram}
        facts["unknown_rate"] = [None, *np.linspace(0.05, 0.1, STEPS - 1)]
        years = range(2000, 2000 + STEPS)
        return {
            **{"name": self.name, "builtin": self.builtin, "source": f"{self.name}.csv"},
            **{"original_source": False, "credit": None, "fingerprint": "f00d", "notes": []},
            **{"documents": 600, "documents_read": 900, "dropped": {"no date": 2}},
            **{"labels": self.labels, "multi_label": self.multi_label, "period": "year"},
            **({"subwords": len(self.pieces.vocabulary)} if self.pieces else {}),
            "no_labels_reason": None if self.labels else "the file has no label column",
            **{"scores_ends": True, "shuffle_dates": self.shuffle_dates, "equal_timesteps": False},
            "timeline": [{"label": str(y), "start": f"{y}-01-01", "documents": 60} for y in years],
            "settings": {
                setting: facts | {"train_timesteps": STEPS if setting == "modeling" else TRAINED}
                for setting in self.settings
            },
        }

    def run(self, run_id):
        if self.untouched(run_id.model):  # every run of it gives the same scores
            run_id = run_id._replace(seed=0, part=None)
        drawn_as = run_id._replace(trial=0) if run_id.stage != "search" and run_id.trial else run_id
        random = np.random.default_rng(zlib.crc32(str(drawn_as).encode()))  # whichever trial won
        record, tables = {"state": "complete", "seconds": self.seconds, "parameters": 12345}, {}
        record["recipe"] = self.recipe(run_id.model)
        if self.diverge(run_id):
            return {**record, "state": "diverged", "valid_loss": None, "params": {}}, {}
        if run_id.stage == "search":
            rate, dropout = 10 ** random.uniform(-3, -1), random.uniform(0, 0.5)
            loss = 4 - (0.001 if self.settled else 0.02) * np.log10(rate) + random.normal(0, 1e-4)
            curve = [{"step": 100 * n, "valid_loss": loss + 0.5**n - 0.5**8} for n in range(1, 9)]
            if self.settled and run_id.trial == 0:  # every search starts from the same recipe
                rate, dropout = 0.01, 0.1
            record |= {"params": {"input_dropout": dropout, "learning_rate": rate}}
            record |= {"valid_loss": loss, "curve": curve}
            if self.untouched(run_id.model):
                record |= {"params": {}, "curve": [{"step": 0, "valid_loss": loss}]}
            record["state"] = "pruned" if run_id.trial == 4 else "complete"
        elif run_id.stage == "recursive" and run_id.seed is None:
            record["choice"] = {"learning_rate": 0.01, "steps": 20}
        elif run_id.stage == "classification":
            record["classifier"] = {"date_steps": []} if self.shared_dates else {}
            tables["predictions"] = self.predictions(run_id, random)
        elif run_id.stage == "generation":
            tables = self.generations(run_id)
        else:
            tables["scores"] = self.scores(run_id, random)
            if run_id.stage == "finals":
                record["curve"] = [{"step": 100 * n, "valid_loss": 4 + 0.1**n} for n in range(1, 9)]
            if run_id.stage == "recursive":
                tables |= self.control_scores(run_id, tables["scores"], random)
            if run_id.stage == "cutoffs":
                tables["later_words"] = pd.DataFrame({"word": self.words, "count": 2, "loss": 9.0})
                if self.labels:
                    tables["predictions"] = self.predictions(run_id, random)
            if run_id.model.startswith("drlm"):
                step, dimension = np.divmod(np.arange(3 * STEPS), 3)
                mean = step * dimension / 10 + random.normal(0, 0.1, 3 * STEPS)
                columns = {"timestep": step, "dimension": dimension, "mean": mean, "sd": 0.1}
                tables["latent"] = pd.DataFrame(columns)
        return record, {f"{name}.parquet": table.to_parquet() for name, table in tables.items()}

    def documents(self, setting):
        number = np.arange(0 if setting == "modeling" else TRAINED * DOCUMENTS, STEPS * DOCUMENTS)
        timestep = number // DOCUMENTS
        valid = number % DOCUMENTS < 15 if setting == "modeling" else timestep == TRAINED
        valid |= (setting == "staleness") & (timestep == TRAINED + 1)
        split = np.where(valid, "valid", "test")
        columns = {"document": number, "split": split, "timestep": timestep}
        return pd.DataFrame(columns | {"cluster": number // self.cluster_size})

    def scores(self, run_id, random):
        frame, shared = self.documents(run_id.setting), np.random.default_rng(0)
        tokens = shared.integers(4, 20, len(frame))
        rate = 4 + 0.02 * frame["timestep"] + shared.normal(0, 0.3, len(frame))
        rate += self.slopes.get(run_id.model, 0) * (frame["timestep"] - TRAINED)
        rate -= self.leak * (
            frame["timestep"] <= self.leaks.get(ModelName(run_id.model).parent, -1)
        )
        rate += random.normal(0, 0.03, len(frame))
        of_weights = [run_id.seed, zlib.crc32(ModelName(run_id.model).parent.encode())]
        rate += np.random.default_rng(of_weights).normal(0, 0.002)
        of_periods = np.random.default_rng(of_weights[1]).normal(0, self.period_noise, STEPS)
        rate += of_periods[frame["timestep"]]
        known = self.effects if self.known_effects is None else self.known_effects
        return frame.assign(
            loss=(rate + self.effects.get(run_id.model, 0)) * tokens,
            tokens=tokens,
            known_loss=(rate + known.get(run_id.model, 0)) * (tokens - 1),
            known_tokens=tokens - 1,
        ).sample(frac=1, random_state=random)

    def control_scores(self, run_id, scores, random):
        test, parent = scores[scores["split"] == "test"], run_id.parent
        known = self.effects if self.known_effects is None else self.known_effects
        found = {}
        for name, share in self.controls.items():
            noise, found[name] = random.normal(0, 0.01, len(test)), test.copy()
            for prefix, effects in (("", self.effects), ("known_", known)):
                effect = effects.get(run_id.model, 0) - effects.get(parent, 0)
                found[name][f"{prefix}loss"] += (noise - (1 - share) * effect) * test[
                    f"{prefix}tokens"
                ]
        return found

    def true_labels(self):
        truth = np.random.default_rng(1).integers(0, len(self.labels) or 1, STEPS * DOCUMENTS)
        late = np.arange(len(truth)) >= 8 * DOCUMENTS
        return np.where(late, 0, np.maximum(truth, 1)) if self.dated_label else truth

    def dataset(self):
        """Only what the report reads: labels, dates, clusters and the counts of some words."""
        if self.pieces:
            return self.pieces.to_plain()
        ids = np.arange(STEPS * DOCUMENTS)
        vocabulary = (*SPECIAL_WORDS, *self.words, "the")
        weights = np.exp(np.outer(ids // DOCUMENTS, self.word_slopes()) * self.counts_follow)
        weights = np.column_stack([weights / weights.mean(axis=0), np.full(len(ids), 30)])
        limits = np.cumsum(weights, axis=1) / weights.sum(axis=1, keepdims=True)
        draws = np.random.default_rng(2).random((len(ids), 100, 1))
        texts = len(SPECIAL_WORDS) + (draws > limits[:, None]).sum(axis=2)
        labels = self.true_labels()[:, None].tolist()
        documents = Documents.from_lists(texts.tolist(), ids // DOCUMENTS, labels)
        documents = replace(documents, clusters=ids // self.cluster_size)
        splits = (documents.take(ids[start::3]) for start in range(3))
        names = tuple(self.labels)
        return Dataset("modeling", vocabulary, STEPS, STEPS, names, False, *splits).to_plain()

    def word_slopes(self):
        return np.linspace(0.45, -0.45, len(self.words))

    def predictions(self, run_id, random):
        frame, classes = self.documents(run_id.setting), len(self.labels)
        truth = self.true_labels()[frame["document"]]
        skill = self.skills.get(run_id.model, 0 if run_id.model in FLOORS else 1)
        logits = random.normal(size=(len(frame), classes)) + skill * np.eye(classes)[truth]
        if self.multi_label:
            labels = [sorted({label, label // 2}) for label in truth]
            predicted = [np.flatnonzero(row > 1) for row in logits]
        else:
            labels, predicted = [[label] for label in truth], list(np.argsort(-logits)[:, :5])
        return frame.assign(labels=labels, predicted=predicted)

    def generations(self, run_id):
        rows = [
            ("we must", step, f"we must {self.words[step * len(self.words) // STEPS]}", -1.0)
            for step in range(STEPS)
        ]
        columns = ["prompt", "timestep", "text", "log_probability"]
        tables = {"generations": pd.DataFrame(rows, columns=columns)}
        if run_id.model != "lstm":
            trends = [
                (word, step, 1e-3 * np.exp(slope * step))
                for word, slope in zip(self.words, self.word_slopes(), strict=True)
                for step in range(STEPS)
            ]
            tables["words"] = pd.DataFrame(trends, columns=["word", "timestep", "probability"])
        return tables
