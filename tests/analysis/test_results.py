"""What is concluded from study folders whose truth was planted."""

import math
import shutil

import numpy as np
import pandas as pd
import pytest

from analysis.results import Results
from analysis.results.dated_labels import dated_labels, explained_by_date
from analysis.results.discovery import find_baseline
from analysis.results.published import departures
from analysis.results.searches import searches
from analysis.sections.common.wording import verdict
from analysis.sections.methods import methods
from analysis.sections.search import search_warnings
from analysis.sections.summary import answer, caveats
from analysis.statistics.comparisons import Comparison
from analysis.statistics.inference import Estimate, holm
from analysis.statistics.metrics import METRICS
from study.folder import FolderError, StudyFolder
from tests.analysis.folders import PlantedStudy
from tests.analysis.reading import findings, said, tables

SMALL = {"models": ["lstm", "drlm"], "settings": ["prediction"], "trials": 1, "labels": []}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    planted = PlantedStudy(builtin="reddit", dated_label=True, slopes={"drlm-id": -0.03})
    return Results(StudyFolder(planted.write(tmp_path_factory.mktemp("whole"))), "lstm")


@pytest.fixture
def small(tmp_path):
    def make(folder="study", **changes):
        return Results(
            StudyFolder(PlantedStudy(**SMALL | changes).write(tmp_path / folder)), "lstm"
        )

    return make


def test_results_are_the_seeds_mean_on_test_text(whole):
    rows = whole.frames()[0].query("setting == 'prediction' and model == 'drlm'")
    means = rows.set_index("metric")["mean"]
    scores = pd.concat(
        run.table("scores").assign(seed=run.id.seed)
        for run in whole.folder.results("finals", "prediction", "drlm")
    )

    def perplexity(frame, by, kind=""):
        sums = frame.groupby(by)[[f"{kind}loss", f"{kind}tokens"]].sum()
        return np.exp(sums[f"{kind}loss"] / sums[f"{kind}tokens"]).mean()

    test = scores[scores["split"] == "test"]
    assert means["micro_ppl"] == pytest.approx(perplexity(test, "seed"))
    assert means["macro_ppl"] == pytest.approx(perplexity(test, ["seed", "timestep"]))
    assert means["micro_ppl_known"] == pytest.approx(perplexity(test, "seed", "known_"))
    assert means["micro_ppl_with_valid"] == pytest.approx(perplexity(scores, "seed"))


def test_the_users_questions_are_asked_and_corrected_as_one_table(whole):
    rows = whole.frames()[1].query(
        "setting == 'prediction' and metric in ['micro_ppl', 'macro_ppl']"
    )
    against_lstm = ["dt", "dwe", "drlm-id", "drlm", "lstm-f", "dwe-f", "drlm-f"]
    assert set(zip(rows["model"], rows["baseline"], strict=True)) == {
        *((model, "lstm") for model in against_lstm),
        *[("drlm", "drlm-id"), ("dwe-f", "dwe"), ("drlm-f", "drlm")],
        *[("dwe-f", "lstm-f"), ("drlm-f", "lstm-f")],
    }
    assert list(rows["p_holm"]) == pytest.approx(holm(rows["p"]))
    assert list(rows["p"] < 0.05) == list((rows["ci_low"] > 0) | (rows["ci_high"] < 0))


def test_findings_tell_the_planted_truth(whole):
    text = findings(whole)
    modeling = text["Text from periods seen in training"]
    assert "are better than LSTM. DT (+8.2%) is worse than LSTM." in modeling
    assert "No difference from LSTM was detected for DWE (-0.1%); this study could have" in modeling
    assert "% a timestep): gains ground with distance" in text["Distance from training"]
    assert "DWE-F (-4.9%) is better than DWE" in text["Learning from each new period"]
    assert "points) is better than LSTM" in text["Classification, modeling"]
    assert answer(whole).startswith("DRLM-Id predicts future text better than LSTM")
    assert "preview" in caveats(whole)[0]
    assert "trained up to 2004, validated on 2005" in methods(whole)


def test_published_figures_stand_beside_ours_with_the_validation_timestep(whole):
    table = tables(whole)["table3-published"]
    ours = whole.levels["prediction", "micro_ppl_with_valid"]["drlm"].mean
    assert [str(cell) for cell in table.rows[-1][:3]] == ["DRLM", f"{ours:.1f}", "123.9"]
    assert "not comparable: the paper's sample of posts was not released" in table.notes[0]
    assert str(tables(whole)["table4-published"].rows[0][2]) == "32.0"


def test_only_the_authors_text_at_their_size_is_comparable():
    corpus = {"builtin": "s2", "original_source": True}
    corpus |= {"shuffle_dates": False, "equal_timesteps": False}
    config = {"network": {"layers": 2, "units": 400, "steps": 47_500}, "corpus": {}}
    assert departures(corpus, config, classification=False) == []
    assert departures(corpus, config, classification=True)
    assert departures(corpus | {"original_source": False}, config, classification=False)
    assert departures(corpus, config | {"corpus": {"max_tokens": 9}}, classification=False)


def test_labels_that_the_date_gives_away_are_flagged(whole):
    assert next(iter(dated_labels(whole).items())) == ("a", pytest.approx(1))
    assert "The date gives away 2 of the 4 labels" in said(whole)


def test_a_speechs_label_counts_once_however_many_sentences_it_has():
    party, speech = np.random.default_rng(0).integers(0, 2, 120), np.repeat(np.arange(120), 20)
    columns = {"document": np.arange(2400), "timestep": speech // 3, "label": party[speech]}
    assert explained_by_date(pd.DataFrame(columns).assign(cluster=speech)) == {}
    assert explained_by_date(pd.DataFrame(columns).assign(cluster=np.arange(2400))) != {}


def test_an_unconverged_classifier_is_named(small):
    study = small(labels=["a", "b"], models=["lstm"], seeds=1)
    (run,) = study.folder.results("classification", "prediction", "lstm")
    assert "before it converged" not in said(study)
    run.record["classifier"] = {"converged": False}
    assert f"The classifier of {run.id} stopped before it converged." in said(study)


def test_search_diagnostics_find_the_planted_knob(small):
    study = small(trials=40, models=["lstm"], seeds=1)
    (search,) = searches(study, "prediction")
    assert search.importance("learning_rate") > 0.7 > 0.2 > search.importance("input_dropout")
    search.winner.record["params"] = {"learning_rate": 0.012, "input_dropout": 0}
    search.winner.record["curve"] = [{"step": s, "valid_loss": 4} for s in (50, 100)]
    assert search_warnings(study, "prediction") == []
    search.winner.record["params"]["learning_rate"] = 0.09
    search.winner.record["curve"][0]["valid_loss"] = 4.1
    edge, converged = search_warnings(study, "prediction")
    assert "learning_rate (high end)" in edge
    assert f"LSTM ({1 - math.exp(-0.04):.1%})" in converged


def test_a_gain_from_unknown_words_alone_is_doubted(small):
    study = small(effects={"drlm": -0.06, "lstm-f": -0.1}, known_effects={"lstm-f": 0.1})
    assert answer(study).endswith("though known words alone do not confirm it.")
    assert "gain is not confirmed for DRLM" in said(study)
    assert "gain becomes a loss for LSTM-F" in said(study)


def test_known_words_confirm_nothing_where_no_word_is_unknown(small):
    study = small(effects={"drlm": -0.06})
    assert "the gain holds for DRLM" in said(study)
    study.corpus["settings"]["prediction"]["unknown_rate"] = [None, *[0.0] * 9]
    assert answer(study).startswith("DRLM predicts future text better than LSTM")
    assert "known words" not in said(study)


def test_a_gain_in_a_thin_period_is_told_as_macro_perplexitys_alone(small, monkeypatch):
    assert "weigh the same" not in said(small("even"))
    even = PlantedStudy.scores

    def thin_last_period(self, run_id, random):
        frame = even(self, run_id, random)
        last = frame["timestep"] == frame["timestep"].max()
        frame.loc[~last, ["loss", "tokens", "known_loss", "known_tokens"]] *= 1000
        if run_id.model.startswith("drlm"):
            frame.loc[last, ["loss", "known_loss"]] *= 0.9
        return frame

    monkeypatch.setattr(PlantedStudy, "scores", thin_last_period)
    study = small(effects={}, shuffle_dates=True)
    assert answer(study).startswith("DRLM predicts future text better than LSTM")
    assert answer(study).endswith("perplexity, but only if all periods weigh the same.")
    text = findings(study)
    assert "No difference from LSTM was detected for DRLM" in text["Future text"]
    assert "(macro perplexity), DRLM (-" in text["Future text"]
    assert "the gain holds for DRLM" in text["Future text"]
    assert "(macro perplexity), DRLM-F (-" in text["Learning from each new period"]
    assert "DRLM beat LSTM although dates were shuffled" in text["Placebo"]


def test_differences_on_the_other_scores_are_told_too(small):
    study = small(labels=list("abcdefgh"), seeds=5)
    assert "On top-3, DRLM (+" in findings(study)["Classification, prediction"]


def test_a_placebo_is_announced_and_judged(small):
    assert "as it should be" in said(small("clean", shuffle_dates=True, effects={}))
    assert "DRLM beat LSTM although dates were shuffled" in said(small(shuffle_dates=True))


def test_one_seed_gives_no_verdict(small):
    study = small(seeds=1)
    assert study.frames()[1][["p", "p_holm"]].isna().all(axis=None)
    assert "seed noise is unknown" in said(study)
    assert "better" not in said(study)


def test_an_impossible_effect_is_not_offered_as_detectable():
    def told(error):
        gap = Estimate(0.01, error, degrees=1e9, one_seed=False)
        return verdict(Comparison(METRICS["top1"], "dt", "lstm", gap, 0.5, p_holm=1, tests=1))

    assert told(0.1) == "no difference detected; this study could have seen 28.0 points"
    assert told(0.4) == "no difference detected; this study is too small to have seen any"


def test_a_half_finished_study_says_what_is_missing(small):
    study = small(skip=lambda run: run[:3] == ("finals", "prediction", "drlm") and run.seed == 2)
    assert "Missing runs: finals (DRLM 1); recursive (DRLM-F 1)" in said(study)
    assert "DRLM predicts future text better" in said(study)
    assert "3 seeds (DRLM 2, DRLM-F 2)" in " ".join(
        tables(study)["table3-prediction-perplexity"].notes
    )
    assert "Classification was skipped: the file has no label column." in said(study)


def test_diverged_and_damaged_runs_are_named_and_left_out(small):
    path = small(diverge=lambda run: run.stage == "finals" and run.seed == 1).folder.path
    scores = path / "runs/finals/prediction/drlm/trial0-seed2/scores.parquet"
    scores.write_bytes(scores.read_bytes()[:99])
    study = Results(StudyFolder(path), "lstm")
    assert "finals/prediction/lstm/trial0-seed1 diverged" in said(study)
    assert f"{scores} is damaged" in said(study)
    assert study.levels["prediction", "micro_ppl"]["drlm"].seeds == 1


def test_a_run_scored_on_other_documents_is_refused(small, monkeypatch):
    path = small().folder.path
    documents = PlantedStudy.documents
    monkeypatch.setattr(PlantedStudy, "documents", lambda *given: documents(*given)[1:])
    shutil.rmtree(path / "runs/finals/prediction/drlm/trial0-seed2")
    with pytest.raises(FolderError, match="trial0-seed2 was scored on other documents"):
        small()


def test_the_baseline_can_be_changed(whole):
    comparisons = Results(whole.folder, find_baseline("DRLM-Id", [whole.folder])).frames()[1]
    assert {"lstm", "dt", "drlm"} <= set(comparisons.query("baseline == 'drlm-id'")["model"])
    assert "lstm" not in set(comparisons.query("model == 'dt'")["baseline"])
    with pytest.raises(FolderError, match="'gru' is not among the models: lstm, dt"):
        find_baseline("gru", [whole.folder])


def test_only_cost_tables_depend_on_time_and_place(small):
    first, second = tables(small("here")), tables(small("there", seconds=7.0))
    assert [name for name in first if first[name] != second[name]] == ["cost"]
