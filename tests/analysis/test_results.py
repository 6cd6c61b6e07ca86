"""What is concluded from study folders whose truth was planted."""

import math
import re
import shutil

import numpy as np
import pandas as pd
import pytest

from analysis.results import Results
from analysis.results.dated_labels import dated_labels, explained_by_date
from analysis.results.discovery import find_baseline
from analysis.results.learning import LearningCurve
from analysis.results.published import departures
from analysis.results.searches import searches
from analysis.sections.common.caveats import caveats
from analysis.sections.common.wording import amount, verdict, why_not_shown
from analysis.sections.methods import methods
from analysis.sections.search import search_warnings
from analysis.sections.summary import answer
from analysis.statistics.comparisons import Comparison
from analysis.statistics.inference import Estimate, holm
from analysis.statistics.luck import Luck
from corpora.options import CorpusOptions
from study.metrics import METRICS
from study.plan.study import Study
from study.store.files import FolderError
from tests.analysis.folders import PlantedStudy
from tests.analysis.reading import findings, prose, said, tables

SMALL = {"models": ["lstm", "drlm"], "settings": ["prediction"], "trials": 1, "labels": []}


@pytest.fixture(scope="module")
def whole(planted):
    return planted(builtin="reddit", dated_label=True, slopes={"drlm-id": -0.03})


@pytest.fixture
def small(planted):
    return lambda **changes: planted(**SMALL | changes)


def unshared(path, **changes):
    """A small study in a folder of its own, which a test may change."""
    return Results(Study(PlantedStudy(**SMALL | changes).write(path)), "lstm")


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


def test_the_users_questions_are_asked_and_each_headline_is_corrected_alone(whole):
    rows = whole.frames()[1].query(
        "setting == 'prediction' and metric in ['micro_ppl', 'macro_ppl']"
    )
    against_lstm = ["dt", "dwe", "drlm-id", "drlm", "lstm-f", "dwe-f", "drlm-f"]
    assert set(zip(rows["model"], rows["baseline"], strict=True)) == {
        *((model, "lstm") for model in against_lstm),
        *[("drlm", "drlm-id"), ("dwe-f", "dwe"), ("drlm-f", "drlm")],
        *[("dwe-f", "lstm-f"), ("drlm-f", "lstm-f")],
    }
    micro, updated = rows["metric"] == "micro_ppl", rows["model"].str.endswith("-f")
    future = micro & ~updated & (rows["baseline"] == "lstm")
    updating = micro & (rows["model"] == rows["baseline"] + "-f")
    for headline, count in ((future, 4), (updating, 3)):
        assert headline.sum() == count
        assert list(rows["p_holm"][headline]) == pytest.approx(holm(rows["p"][headline]))
    others = ~(future | updating)
    assert list(rows["p_holm"][others]) == pytest.approx(holm(rows["p"])[others])
    assert list(rows["p"] < 0.05) == list((rows["ci_low"] > 0) | (rows["ci_high"] < 0))


def test_findings_tell_the_planted_truth(whole):
    modeling = findings(whole, "seen-periods")["Every model"]
    assert "DRLM (-5.6%) and DRLM-Id (-1.4%) are better than LSTM. DT (+8." in modeling
    assert "%) is worse than LSTM." in modeling
    assert "No difference from LSTM was detected for DWE (-0.2%); this study reliably" in modeling
    assert prose(whole)["distance"].answer.startswith("DRLM-Id gains ground on LSTM")
    updating = findings(whole, "updating")["With the head start of the validation period"]
    assert re.search(r"DWE-F \(-(4\.[7-9]|5\.[01])%\) is better than DWE", updating)
    assert prose(whole)["classification"].answer.startswith("DRLM classifies future text better")
    assert prose(whole)["future"].answer.startswith("DRLM-Id predicts future text better than LSTM")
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
    papers = {"layers": 2, "units": 400, "epochs": 0, "steps": 47_500}
    same = {"corpus": corpus, "options": CorpusOptions("s2"), "recipes": [papers], "overridden": []}
    same["classification"] = False
    assert departures(**same) == []
    for change in (
        {"classification": True},
        {"corpus": corpus | {"original_source": False}},
        {"options": CorpusOptions("s2", max_tokens=900)},
        {"recipes": [papers, papers | {"units": 8}]},
        {"recipes": [papers | {"steps": 10}]},
        {"overridden": ["learning_rate"]},
    ):
        assert len(departures(**same | change)) == 1


def test_the_methods_and_the_published_table_describe_the_recipes_that_ran(small):
    study = small(builtin="s2", recipes={"drlm": {"units": 7, "epochs": 1, "clip": 0.5}})
    text = methods(study)
    assert "LSTM had 1 × 40 units and trained for 5 epochs." in text
    assert "DRLM had 1 × 7 units and trained for 1 epoch." in text
    assert "The recipe of DRLM set clip = 0.5." in text
    assert "Each model had 1 search trial," in text
    assert "networks have 1 × 7 or 1 × 40 units" in tables(study)["table3-published"].notes[0]


def test_the_summary_explains_the_text_and_the_models_and_gives_an_interval(small):
    study = small(builtin="sotu", name="sotu", effects={"drlm": -0.06, "lstm-f": -0.2})
    summary = prose(study)["summary"]
    assert "600 documents of the State of the Union addresses (sotu), 2000" in summary.subject
    assert "than LSTM (a recurrent network that ignores dates)" in summary.answer
    size, low, high = map(float, re.findall(r"([\d.]+)% (?:lower|to)", summary.answer)[:3])
    assert low < size < high
    assert low < -100 * math.expm1(-0.06) < high
    assert "keep learning, the best is LSTM-F (the LSTM that keeps learning" in summary.answer


def test_a_tie_is_not_told_as_a_win(small):
    models = ["lstm", "drlm-id", "drlm"]
    tied = small(models=models, effects={"drlm": -0.06, "drlm-id": -0.06})
    assert "also beats LSTM, and cannot be told apart from" in answer(tied)
    assert "told apart" not in answer(small(models=models))


def test_the_luck_of_their_searches_can_tie_two_winners(small):
    study = small(models=["lstm", "drlm-id", "drlm"], effects={"drlm": -0.2, "drlm-id": -0.14})
    assert "told apart" not in answer(study)
    study._luck["prediction"] |= dict.fromkeys(["drlm", "drlm-id"], Luck(0.04))
    assert "DRLM-Id also beats LSTM, and cannot be told apart from DRLM" in answer(study)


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
    study = small(trials=40, settled=False, models=["lstm"], seeds=1)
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


def test_without_a_search_the_first_seed_shows_whether_training_converged(small):
    study = small(trials=0)
    assert "had not converged" not in said(study)
    first = study.folder.results("finals", "prediction", "drlm")[0]
    first.record["curve"] = [{"step": 50, "valid_loss": 4.1}, {"step": 100, "valid_loss": 4}]
    (warning,) = search_warnings(study, "prediction")
    assert f"for DRLM ({1 - math.exp(-0.04):.1%})." in warning
    assert any("Training had not converged for DRLM," in caveat for caveat in caveats(study))


@pytest.mark.parametrize(
    ("perplexities", "gain"),
    [
        ([98, 85, 81, 80, 80, 80, 80, 80, 74, 69], 0),  # only the decay lowers it
        ([98, 92, 88, 85, 82, 80, 78, 76, 72, 68], 0.05),
        ([98, 92, 88, 85, 82, 80, 78, 76, 77, 78], 0),  # it overfits in the end
    ],
)
def test_the_gain_of_a_decaying_rate_is_no_sign_of_too_little_training(perplexities, gain):
    steps = list(range(100, 1001, 100))
    curve = LearningCurve("lstm", steps, list(np.log(perplexities)), decay_share=0.2)
    assert curve.late_gain == pytest.approx(gain)


def test_known_words_confirm_nothing_where_no_word_is_unknown(small):
    study = small(effects={"drlm": -0.06})
    assert "the gain holds for DRLM" in said(study)
    study.corpus["settings"]["prediction"]["unknown_rate"] = [None, *[0.0] * 9]
    assert prose(study)["future"].answer.startswith("DRLM predicts future text better than LSTM")
    assert "nown words alone" not in said(study)


def test_a_gain_in_thin_periods_is_told_as_macro_perplexitys_alone(small, tmp_path, monkeypatch):
    assert "weigh the same" not in said(small())
    even = PlantedStudy.scores

    def one_thick_period(self, run_id, random):
        frame = even(self, run_id, random)
        thick = frame["timestep"] == 0
        frame.loc[thick, ["loss", "tokens", "known_loss", "known_tokens"]] *= 1000
        if run_id.model == "drlm":
            frame.loc[~thick, ["loss", "known_loss"]] *= 0.9
        return frame

    monkeypatch.setattr(PlantedStudy, "scores", one_thick_period)
    study = unshared(tmp_path, effects={}, settings=["modeling"])
    assert prose(study)["seen-periods"].answer.startswith("No model was shown")
    text = findings(study, "seen-periods")["Every model"]
    assert "No difference from LSTM was detected for DRLM" in text
    assert "(macro perplexity), DRLM (-" in text


def test_differences_on_the_other_scores_are_told_too(small):
    study = small(labels=list("abcdefgh"), seeds=5)
    assert "On top-3, DRLM (+" in findings(study, "classification")["Future text"]


def test_a_placebo_is_announced_and_judged(small):
    assert "as it should be" in said(small(shuffle_dates=True, effects={}))
    assert "DRLM beat LSTM although dates were shuffled" in said(small(shuffle_dates=True))


def test_one_seed_gives_no_verdict(small):
    study = small(seeds=1)
    assert study.frames()[1][["p", "p_holm"]].isna().all(axis=None)
    assert "seed noise is unknown" in said(study)
    assert "better" not in re.sub(r"Whether [^.]* cannot be tested", "", said(study))


def test_an_impossible_effect_is_not_offered_as_detectable():
    def told(error):
        gap = Estimate(0.01, error, degrees=1e9)
        return verdict(Comparison(METRICS["top1"], "dt", "lstm", gap, 0.5, p_holm=1, tests=1))

    assert told(0.1).endswith("reliably detects only differences of 28.0 points or more")
    assert told(0.4).endswith(
        "; this study is too small to detect even a large difference reliably"
    )


def test_a_half_finished_study_says_what_is_missing(small):
    study = small(skip=lambda run: run[:3] == ("finals", "prediction", "drlm") and run.seed == 2)
    assert findings(study, "cost")["Missing runs"] == "finals (DRLM 1); recursive (DRLM-F 1)."
    assert caveats(study)[0].startswith("This study is unfinished: it lacks 2 runs.")
    assert "DRLM predicts future text better" in said(study)
    assert "3 seeds (DRLM 2, DRLM-F 2)" in " ".join(
        tables(study)["table3-prediction-perplexity"].notes
    )
    assert "Classification was skipped: the file has no label column." in said(study)


def test_diverged_and_damaged_runs_are_named_and_left_out(tmp_path):
    path = unshared(tmp_path, diverge=lambda r: r.stage == "finals" and r.seed == 1).folder.path
    scores = path / "runs/finals/prediction/drlm/trial0-seed2/scores.parquet"
    scores.write_bytes(scores.read_bytes()[:99])
    study = Results(Study(path), "lstm")
    assert "finals/prediction/lstm/trial0-seed1 diverged" in said(study)
    assert f"{scores} is damaged" in said(study)
    assert study.levels["prediction", "micro_ppl"]["drlm"].seeds == 1


def test_a_run_scored_on_other_documents_is_refused(tmp_path, monkeypatch):
    path = unshared(tmp_path).folder.path
    documents = PlantedStudy.documents
    monkeypatch.setattr(PlantedStudy, "documents", lambda *given: documents(*given)[1:])
    shutil.rmtree(path / "runs/finals/prediction/drlm/trial0-seed2")
    with pytest.raises(FolderError, match="trial0-seed2 was scored on other documents"):
        unshared(path)


def test_the_baseline_can_be_changed(whole):
    comparisons = Results(whole.folder, find_baseline("DRLM-Id", [whole.folder])).frames()[1]
    assert {"lstm", "dt", "drlm"} <= set(comparisons.query("baseline == 'drlm-id'")["model"])
    assert "lstm" not in set(comparisons.query("model == 'dt'")["baseline"])
    with pytest.raises(FolderError, match="'gru' is not among the models: lstm, dt"):
        find_baseline("gru", [whole.folder])


def test_only_cost_tables_depend_on_time_and_place(small):
    first, second = tables(small()), tables(small(seconds=7.0))
    assert [name for name in first if first[name] != second[name]] == ["cost"]


def test_a_setting_without_labels_to_learn_from_says_why_and_asks_for_no_rerun(small):
    reason = "no training document has a label"
    study = small(labels=["a", "b"], unlabelled={"prediction": reason})
    assert prose(study)["classification"].answer == f"Classification was skipped: {reason}."
    assert "unfinished" not in said(study)


@pytest.mark.parametrize("changes", [{"seeds": 1}, {"cluster_size": 10_000}])
def test_a_study_without_tests_or_intervals_promises_none(small, changes):
    study = small(labels=["a", "b"], **changes)
    shown = tables(study).values()
    text = " ".join([said(study), methods(study), *(note for t in shown for note in t.notes)])
    assert "cannot be tested" in text
    assert not re.search(r"\b0 (test|comparison)|(?<![\d.,])1 (trial|seed|test|run)s|\bnan\b", text)
    for table in shown:
        if "95% interval" in " ".join(table.notes):
            assert any(cell.interval for row in table.cells for cell in row), table.name


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (0.1, 0.01, "10.0 points higher (95% interval: 8.0 to 12.0 points higher)"),
        (-0.1, 0.01, "10.0 points lower (95% interval: 8.0 to 12.0 points lower)"),
        (-0.01, 0.01, "1.0 points lower (95% interval: 3.0 lower to 1.0 points higher)"),
    ],
)
def test_a_gap_is_told_with_both_ends_of_its_interval(value, error, text):
    gap = Estimate(value, error, degrees=1e9)
    comparison = Comparison(METRICS["top1"], "dt", "lstm", gap, 0.5, p_holm=1, tests=20)
    assert amount(comparison) == text
    assert ("Among 20 comparisons" in why_not_shown(comparison)) == (abs(value) > 2 * error)
