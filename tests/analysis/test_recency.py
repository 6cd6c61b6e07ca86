"""Age and recency get the credit for a gap only if nothing else explains it. Gaps are planted."""

import numpy as np
import pytest

from analysis.results import Results
from study.plan.study import Study
from study.store.ids import START, part_timestep
from tests.analysis.folders import SCHEDULE, TRAINED, PlantedStudy, any_pieces
from tests.analysis.reading import prose, tables

pytestmark = pytest.mark.usefixtures("no_figures")


def shifted(scores, nats):
    known = scores["known_loss"] + nats * scores["known_tokens"]
    return scores.assign(loss=scores["loss"] + nats * scores["tokens"], known_loss=known)


class PlantedStaleness(PlantedStudy):
    """`excess(cutoff, periods)` is a cut-off's extra loss. Every update policy gains `gain`."""

    def __init__(self, excess, gain, place):
        pieces = any_pieces(place)
        super().__init__(models=["lstm"], settings=["staleness"], trials=0, labels=[])
        self.excess, self.gain, self.pieces = excess, gain, pieces
        self.skip = lambda run: run.stage == "retraining" and run.part != START

    def definition(self):
        return super().definition() | {"schedule": SCHEDULE | {"cutoffs": [4, 5, 6, 7, 8]}}

    def run(self, run_id):
        record, files = super().run(run_id._replace(seed=run_id.seed or 0))
        if run_id.stage == "policies":
            record["updates"] = {"every1": [{"timestep": TRAINED, "steps": 5, "seconds": 1.0}]}
            files["every1.parquet"] = files.pop("scores.parquet")
        return record, files

    def scores(self, run_id, random):
        if run_id.stage == "cutoffs":  # which are scored on every period
            scores = super().scores(run_id._replace(setting="modeling"), random)
            return shifted(scores, self.excess(part_timestep(run_id.part), scores["timestep"]))
        scores = super().scores(run_id, random)
        if run_id.stage == "finals":  # which stop two periods before the test
            return shifted(scores, 0.3 * (scores["split"] == "test"))
        if run_id.stage == "policies":
            learnt = scores["timestep"] > scores.groupby("split")["timestep"].transform("min")
            # On validation text every policy gains, so one is always chosen.
            return shifted(scores, -np.where(scores["split"] == "test", self.gain, 0.1) * learnt)
        return scores


def ageing(cutoff, periods):
    return 0.05 * np.abs(periods - cutoff)


def study_of(planted, place):
    return Results(Study(planted.write(place / "study")), "lstm")


@pytest.mark.parametrize(
    ("excess", "reason"),
    [
        (lambda cutoff, periods: 0 * periods, ""),
        (lambda cutoff, periods: -0.2 * periods.between(cutoff - 1, cutoff), ""),
        (lambda cutoff, periods: -0.05 * cutoff + 0 * periods, "% lower to "),
        (lambda cutoff, periods: -0.2 * (periods == cutoff + 1), "may be the luck of its text"),
    ],
    ids=["nothing", "threads in a period", "lucky text", "threads that last into the next"],
)
def test_without_ageing_there_is_neither_staleness_nor_advice(excess, reason, tmp_path):
    study = study_of(PlantedStaleness(excess, 0.1, tmp_path), tmp_path)
    [stale], [advice] = (prose(study)[name].records for name in ("staleness", "policies"))
    assert not stale.shown
    assert reason in stale.sentence
    assert not advice.shown
    assert advice.sentence.startswith("No update is advised")
    assert "staleness-words" not in tables(study)


def test_a_model_is_not_held_against_one_that_has_seen_the_period(tmp_path):
    planted = PlantedStaleness(lambda cutoff, periods: -0.2 * (periods <= cutoff), 0, tmp_path)
    [stale] = prose(study_of(planted, tmp_path))["staleness"].records
    assert stale.estimate == pytest.approx(0, abs=0.5)


@pytest.mark.parametrize("gain", [0, 0.03])
def test_ageing_is_told_in_years_and_advice_needs_a_gain_from_the_same_start(gain, tmp_path):
    study = study_of(PlantedStaleness(ageing, gain, tmp_path), tmp_path)
    [stale], [advice] = (prose(study)[name].records for name in ("staleness", "policies"))
    assert stale.shown
    assert "After one year, perplexity is 5.0% higher (" in stale.sentence
    by_age = {row[0]: float(row[1].text) for row in tables(study)["staleness-by-age"].rows}
    assert by_age["3 years"] == pytest.approx(100 * np.expm1(0.15), abs=1)
    assert advice.estimate == pytest.approx(-100 * gain * 2 / 3, abs=0.5)
    assert advice.shown == bool(gain) == advice.sentence.startswith("Update LSTM every year")


@pytest.mark.parametrize(
    ("shares", "shown", "opening"),
    [
        ({"stopped": 1, "recent": 1}, False, "It was not shown to help"),
        ({"stopped": 0.3, "recent": 0.3}, False, "It helps, but perhaps only as more text"),
        ({"stopped": 0.3, "recent": 0.6}, True, "Yes"),
        ({}, False, "This cannot be told"),
    ],
    ids=["head start", "more text", "recency", "no controls"],
)
def test_updating_gets_credit_only_for_recency(planted, shares, shown, opening):
    scope = {"models": ["lstm"], "settings": ["prediction"], "trials": 1, "labels": []}
    study = planted(**scope, effects={"lstm-f": -0.1}, controls=shares)
    [record] = prose(study)["updating"].records
    assert record.shown == shown
    assert record.sentence.startswith(opening)
    assert record.estimate == pytest.approx(
        100 * np.expm1(0.1 * shares.get("stopped", 0) - 0.1), abs=0.5
    )


@pytest.mark.parametrize("shared_dates", [True, False])
def test_classifiers_that_were_told_the_date_differently_get_no_verdict(planted, shared_dates):
    study = planted(models=["lstm", "drlm"], settings=["modeling"], shared_dates=shared_dates)
    [record] = prose(study)["classification"].records
    assert record.shown == shared_dates
    assert ("not given the same date features" in record.sentence) != shared_dates
