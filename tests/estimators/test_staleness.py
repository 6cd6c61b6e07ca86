"""The default staleness study, on labels whose drift is planted."""

import re
from dataclasses import replace

import numpy as np
import pytest

from analysis.results import Results
from analysis.results.labelling import NO_LABELS, LabelPlan, label_plans
from analysis.results.staleness import matrices
from analysis.sections import labelling, staleness
from corpora.splits.labelling import labelled_until
from corpora.splits.schedule import EVERY_LABEL
from corpora.splits.staleness import cutoff_labels
from models.estimators.tfidf import Tfidf
from study.define.request import Request
from tests.planted import fashion_records, shuffled
from tests.studies import drafted, run_here, write_corpus

DEFAULT = {"settings": "staleness", "budget": "quick", "trials": 0}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    place = tmp_path_factory.mktemp("fashion")
    corpus = write_corpus(place / "fashion.csv", fashion_records())
    return Results(run_here(corpus, place / "study", **DEFAULT), "lstm")


@pytest.mark.slow
def test_it_counts_and_classifies_the_whole_corpus_and_stores_no_counts(study):
    assert list(study.folder.models) == ["ngram", "tfidf"]
    assert study.config.corpus.max_tokens is None
    assert not study.is_preview
    assert {
        name.partition(".")[2] for run in study.folder.runs for name in run.record["files"]
    } == {"parquet"}


def test_a_gpu_changes_no_default_and_networks_join_at_their_own_size(planted_file, tmp_path):
    given = {"corpus": {"corpus": str(planted_file)}, "settings": "staleness"}
    assert Request(given, tmp_path).draft(gpu=True).config.budget == "quick"
    definition = drafted(planted_file, tmp_path, models="lstm", **DEFAULT).definition
    assert definition.search("staleness", "lstm").recipe["units"] == 96
    assert (
        definition.cutoffs("lstm")
        == definition.cutoffs("ngram")[-6:]
        != definition.cutoffs("ngram")
    )


def test_the_first_answer_is_in_years_and_points(study):
    classifier, counting = staleness.answer(study)
    assert (classifier.model, classifier.shown, counting.model) == ("tfidf", True, "ngram")
    told = r"After one year, accuracy is (\S+) points lower \((\S+) to (\S+)\); after two, (\S+) "
    value, low, high, later = map(float, re.search(told, classifier.sentence).groups())
    assert low < value < high
    matrix = matrices(study, study.main_score)["tfidf"]
    tables = {
        run.id.part: run.table("predictions")
        for run in study.folder.results("cutoffs", "staleness", "tfidf")
    }

    def hits(cutoff, period):
        rows = tables[f"to{cutoff}"].query("timestep == @period")
        return rows["predicted"].str[0] == rows["labels"].str[0]

    periods = range(matrix.cutoffs[0] + 3, 12)
    lost = np.concatenate([hits(t - 1, t).astype(int) - hits(t - 3, t) for t in periods])
    assert later == pytest.approx(100 * lost.mean(), abs=0.05)
    assert later > value > 0


def test_the_labels_that_decay_and_the_new_one_are_named(study):
    decaying, new = labelling.DECAY.answer(study).split("New since")
    assert "“fashion " in decaying
    assert "“steady" not in decaying
    assert re.findall("“(.*?)” .from (....)", new) == [("newcomer", "2008")]


def test_cutoffs_have_as_many_labels_however_few_texts_are_labelled(tmp_path):
    records = fashion_records()
    records = [
        replace(r, label="") if r.year > 2005 and n % 3 else r for n, r in enumerate(records)
    ]
    draft = drafted(write_corpus(tmp_path / "c.csv", records), tmp_path / "s", **DEFAULT)
    found = [
        cutoff_labels(draft.datasets["staleness"], t, 0) for t in draft.definition.cutoffs("tfidf")
    ]
    assert len({len(train) for train, _ in found}) == 1
    assert not any(set(train.clusters) & set(test.clusters) for train, test in found)


def test_a_plan_scores_as_an_engineer_who_followed_it_would(study):
    plans, data = label_plans(study, "tfidf"), study.folder.dataset("staleness")
    plan, written = LabelPlan(plans.counts[-1], 2), data.written
    seed = study.folder.results("finals", "staleness", "tfidf")[0].record["random_seed"]
    right, first = [], int(data.test.timesteps.min())
    for period in np.unique(data.test.timesteps).tolist():
        last = period - 1 - (period - data.train_timesteps) % 2
        known = shuffled(labelled_until(data, last, "test", plan.per_period, seed))
        assert (known.timesteps >= first).sum() == plan.per_period * max(last + 1 - first, 0)
        assert known.timesteps.max() < period
        pipeline = Tfidf().build(Tfidf().recipe(), False, 0, "cpu")
        pipeline.fit(written.texts_of(known), known.labels)
        new = data.test.take(data.test.timesteps == period)
        right += list(pipeline.predict(written.texts_of(new)) == new.labels)
    assert plans.levels[plan].mean == pytest.approx(np.mean(right), abs=0.005)
    ordered = [NO_LABELS, *(LabelPlan(count, 1) for count in (*plans.counts, EVERY_LABEL))]
    assert np.all(np.diff([plans.levels[one].mean for one in ordered]) > 0)


def test_the_plan_ends_in_one_sentence_that_the_test_periods_bear_out(study):
    [advice], plans = labelling.PLAN.answer(study), label_plans(study, "tfidf")
    ending = r"Label (\d+) texts every (\d+) months to stay within (\S+) points\.$"
    texts, months, points = map(float, re.search(ending, advice.sentence).groups())
    assert advice.shown
    assert (texts, months) == (plans.chosen.batch, 12 * plans.chosen.every)
    assert points > 100 * (plans.levels[plans.full].mean - plans.levels[plans.chosen].mean)


def test_test_labels_do_not_choose_the_plan(study, tmp_path):
    records = [replace(r, label="steady a") if r.year > 2009 else r for r in fashion_records()]
    other = run_here(
        write_corpus(tmp_path / "c.csv", records), tmp_path / "s", "labelling", **DEFAULT
    )
    assert label_plans(Results(other, "lstm"), "tfidf").chosen == label_plans(study, "tfidf").chosen


@pytest.mark.parametrize(
    ("spelling", "given", "period"),
    [("{}-{:02}-15", None, "quarter"), ("{}-{:02}-15", "year", "year"), ("{}", None, "year")],
)
def test_periods_are_shortened_until_a_plan_can_be_tested(tmp_path, spelling, given, period):
    records = enumerate(fashion_records(60, years=8))
    dated = [replace(one, year=spelling.format(one.year, 1 + n % 12)) for n, one in records]
    corpus = write_corpus(tmp_path / "c.csv", dated)
    draft = drafted(corpus, tmp_path / "s", corpus={"period": given}, **DEFAULT)
    assert draft.corpus["period"] == period


def test_labels_that_end_before_the_test_are_named_as_the_cause(tmp_path):
    records = [replace(r, label="") if r.year > 2009 else r for r in fashion_records(40)]
    folder = run_here(
        write_corpus(tmp_path / "c.csv", records), tmp_path / "s", "finals", **DEFAULT
    )
    assert "no test document has a label" in staleness.answer(Results(folder, "lstm"))[-1]
