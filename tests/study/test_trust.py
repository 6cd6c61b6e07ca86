"""No leak, repeatable, fair, and right about planted truth."""

from dataclasses import replace

import pandas as pd
import pytest

from analysis.results import Results
from corpora.loading import load_corpus
from corpora.options import CorpusOptions
from study.plan.study import Study
from tests.planted import planted_records
from tests.studies import outcomes, run_here, write_corpus


@pytest.mark.slow
def test_the_order_in_which_trials_finish_changes_nothing(planted_file, tmp_path):
    given = {"models": "lstm,drlm", "settings": "prediction", "trials": 9, "until": "search"}
    given |= {"search": {"lag": 3}, "network": {"epochs": 4}}
    # So wide that some trial is pruned.
    given["space"] = {"all": {"learning_rate": {"low": 1e-7, "high": 0.1, "log": True}}}
    one, many = (
        outcomes(run_here(planted_file, tmp_path / str(n), slots=slots, order=n, seed=1, **given))
        for n, slots in enumerate([1, 6])
    )
    assert one == many
    other_seed = outcomes(run_here(planted_file, tmp_path / "other", **given | {"trials": 2}))
    assert other_seed[second := "search/prediction/drlm/trial1"] != one[second]
    assert {record[0] for record, _ in one.values()} == {"complete", "pruned"}


@pytest.mark.slow
@pytest.mark.parametrize("setting", ["prediction", "modeling"])
def test_rewriting_all_test_text_changes_no_trial_and_no_final_weight(tmp_path, setting):
    def write(path):  # threads of one text, since a text's own words would decide its split
        pd.DataFrame(records).rename_axis("thread").to_csv(path)
        return path

    def study(path):
        corpus = {"corpus": str(path), "cluster_column": "thread"}
        return run_here(path, path.with_suffix(""), "recursive", settings=setting, corpus=corpus)

    records = list({record.text: record for record in planted_records((40,) * 8)}.values())
    records.sort(key=lambda record: record.year)
    original = write(tmp_path / "original.csv")
    for row in (
        load_corpus(CorpusOptions(str(original), cluster_column="thread")).dataset(setting).test.ids
    ):
        records[row] = replace(records[row], text=f"brand new{row} words of another length " * 3)
    rewritten = write(tmp_path / "rewritten.csv")
    before, after = outcomes(study(original)), outcomes(study(rewritten))
    assert before.keys() == after.keys()
    for name, (record, files) in before.items():
        assert after[name][0] == record
        assert after[name][1].get("weights.pt") == files.get("weights.pt")
        if name.startswith("finals"):
            table = "predictions.parquet" if "/tfidf/" in name else "scores.parquet"
            assert after[name][1][table] != files[table]


def test_models_share_seeds_and_steps_and_finals_use_fresh_seeds(smoke_study):
    runs = [run for run in Study(smoke_study).runs if run.id.setting == "prediction"]
    searched = {run.record["random_seed"] for run in runs if run.id.stage == "search"}
    finals = [run for run in runs if run.id.stage == "finals" and run.id.seed is not None]
    seeds = {(run.id.seed, run.record["random_seed"]) for run in finals}
    assert len(seeds) == len({seed for _, seed in seeds} - searched) == 2
    assert len({run.record["curve"][-1]["step"] for run in finals}) == 1


@pytest.mark.slow
@pytest.mark.parametrize("drift", [True, False])
def test_drlm_is_called_better_only_where_drift_was_planted(tmp_path, drift):
    records = planted_records((200,) * 8, drift)
    corpus = write_corpus(tmp_path / "planted.csv", records, columns=("text", "year"))
    given = {"corpus": {"max_tokens": 10**6}, "network": {"epochs": 8}, "until": "finals"}
    folder = run_here(corpus, tmp_path / "study", models="lstm,drlm", seeds=5, **given)
    comparisons = (
        Results(folder, "lstm").frames()[1].query("metric == 'micro_ppl' and model == 'drlm'")
    )
    better = (comparisons.difference < 0) & (comparisons.p_holm < 0.05)
    assert list(better) == [drift, drift]
