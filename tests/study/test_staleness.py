"""A staleness study of planted drift, from its runs to the report and the API."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from analysis.results import Results
from analysis.results.policies import policies_of
from analysis.results.staleness import Matrix
from analysis.sections import fill_sections
from study.api import load_model, open_study
from study.metrics import MICRO
from study.plan.courses import advised_course, best_course, courses_of
from study.plan.study import Study
from study.runs.rerun import run_again
from tests.analysis import viewing
from tests.browser import needs_chromium
from tests.planted import planted_records
from tests.studies import (
    LEAN,
    ROOT,
    outcomes,
    run,
    run_here,
    write_corpus,
)

# It trains up to 2003, validates on 2004 to 2007, and tests on 2008 and 2009.
RECORDS = planted_records((70,) * 9)
RECORDS += [replace(record, year=2009) for record in planted_records((70,) * 9, seed=1)[-70:]]
POLICIES = {"never", "bias", "fine-tune", "replay", "window", "retrain", "keep-current"}
SCOPE = {"settings": "staleness", "models": "lstm,forecast", "trials": 0, "seeds": 3}
pytestmark = pytest.mark.slow  # they share a whole study
TEXTS = ["the fjording of embered", "with embering and fjordish"]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    place = tmp_path_factory.mktemp("staleness")
    return run_here(write_corpus(place / "planted.csv", RECORDS), place / "study", **SCOPE)


def texts_of(study, year):
    """The study's texts of a validation or test year, which are without copies."""
    data = study.dataset("staleness")
    later = data.valid.followed_by(data.test)
    return [RECORDS[row].text for row in later.ids[later.timesteps == year - 2000]]


@pytest.fixture(scope="module")
def printed(study):
    return " ".join(run("analysis.report", study.path).split())


def test_the_report_finds_the_planted_staleness_and_gives_advice(study, printed):
    assert "LSTM goes stale" in printed
    assert "Kneser-Ney goes stale" in (study.path / "report/index.html").read_text()
    assert re.search(r"Update \w+ every (2 )?years? by .* within 2% of the best", printed)
    cells = pd.read_csv(study.path / "report/staleness.csv")
    columns = "corpus model trained_until period age ppl excess_percent ci_low ci_high"
    assert list(cells) == columns.split()
    assert list(cells["age"]) == list(cells["period"] - cells["trained_until"])
    ppl = cells.set_index(["model", "trained_until", "period"])["ppl"]
    for cell in cells[cells["period"] >= 2004].itertuples():
        fresh = ppl[cell.model, cell.period - 1, cell.period]
        assert cell.excess_percent == pytest.approx(100 * (cell.ppl / fresh - 1), abs=1e-5)
    assert (cells[cells["age"] >= 5]["ci_low"] > 0).all()

    policies = pd.read_csv(study.path / "report/policies.csv")
    assert list(policies) == [
        "corpus",
        "model",
        "policy",
        "every",
        "ppl",
        "ci_low",
        "ci_high",
        "seconds",
    ]
    followed = policies.groupby("model")["policy"].agg(set).to_dict()
    assert followed == {"lstm": POLICIES, "forecast": POLICIES, "ngram": {"never", "retrain"}}
    for _, rows in policies.groupby("model"):
        never = rows.query("policy == 'never'").squeeze()
        assert (never["every"], never["seconds"]) == (0, 0)
        assert (rows.query("every == 1")["ppl"] < never["ppl"]).all()
    tables = {path.stem for path in study.path.glob("report/tables/*.csv")}
    assert tables >= {"staleness-classifier", "classifier-policies", "staleness-words"}


def test_the_command_makes_the_missing_runs_of_each_stage_as_they_were(study, tmp_path):
    copy = shutil.copytree(study.path, tmp_path / "copy")
    for part in ("to8", "start", "bias-test", "refit-test"):
        for path in list(copy.glob(f"runs/*/*/lstm/trial0-seed0_{part}")):
            shutil.rmtree(path)
    assert {run.stage for run in Study(copy).missing()} == {"cutoffs", "retraining", "policies"}
    (tmp_path / "lean.toml").write_text(LEAN)
    run("study.tune", "--out", copy, "--config", tmp_path / "lean.toml")
    assert outcomes(Study(copy)) == outcomes(study)


def test_policies_are_compared_by_the_ratio_of_their_perplexities(study):
    found = policies_of(Results(study, "lstm"))
    scores = study.results("finals", "staleness", "lstm")[0].table("scores")
    test = scores[scores["split"] == "test"]
    for (one, other), gap in found.comparisons.items():
        ours, its = (np.exp(c.losses.sum(1) / test["tokens"].sum()).mean() for c in (one, other))
        low, high = gap.percents[1:]
        assert -100 < low <= gap.percents[0] == pytest.approx(100 * (ours / its - 1), abs=1e-3)
        assert (gap.gap.p < 0.05) == (low * high > 0)


def test_every_policy_starts_the_test_from_the_model_of_never(study):
    never, *others = courses_of(study, "forecast")
    final = study.results("finals", "staleness", "forecast")[0].table("scores")
    assert never.losses[0].sum() < 0.98 * final.query("split == 'test'")["loss"].sum()
    first = len(texts_of(study, 2008))
    for course in others:
        np.testing.assert_allclose(course.losses[:, :first], never.losses[:, :first], rtol=1e-4)


def test_the_words_add_up_to_the_gap_and_name_the_planted_topics(study):
    matrix = Matrix(study, "lstm", MICRO)
    gap = matrix.excess(dict.fromkeys(matrix.all_ages, matrix.cutoffs[:1])).value
    words = matrix.word_gaps()
    assert words["gap"].sum() / words["count"].sum() == pytest.approx(gap, rel=1e-4)
    assert all(word.startswith(("fjord", "ember")) for word in words.index[:5])


def test_test_text_changes_no_setting_no_advice_and_no_earlier_score(study, tmp_path):
    early = planted_records((70,) * 9, seed=2)[:70]
    changed = RECORDS[:-70] + [replace(record, year=2009) for record in early]
    corpus = write_corpus(tmp_path / "planted.csv", changed)
    other = run_here(corpus, tmp_path / "study", **SCOPE | {"models": "forecast", "seeds": 1})
    first_seed = Study(study.path)
    first_seed.definition = first_seed.definition.replace(config=first_seed.config.replace(seeds=1))
    before, after = (courses_of(one, "forecast") for one in (first_seed, other))
    assert len(before) == len(after) == 13
    first = len(texts_of(study, 2008))
    for one, twin in zip(before, after, strict=True):
        assert twin.valid_loss == pytest.approx(one.valid_loss, rel=1e-5)
        np.testing.assert_allclose(one.losses[:, :first], twin.losses[:, :first], rtol=1e-5)
        assert twin.losses[:, first:].mean() != pytest.approx(
            one.losses[:, first:].mean(), rel=1e-3
        )
    for choose in (best_course, advised_course):
        assert before.index(choose(before)) == after.index(choose(after))
    tuned = {key: found for key, found in outcomes(other).items() if "forecast/trial0_" in key}
    assert len(tuned) == 5
    assert tuned.items() <= outcomes(study).items()


def test_the_advice_is_the_cheapest_course_near_the_best(study):
    one = courses_of(study, "lstm")[0]
    made = [(1.0, 90), (1.019, 20), (1.01, 30), (1.021, 1)]
    courses = [replace(one, valid_loss=loss, valid_steps=steps) for loss, steps in made]
    assert (best_course(courses), advised_course(courses)) == tuple(courses[:2])


@pytest.mark.parametrize("stage", ["policies", "retraining", "cutoffs"])
def test_a_run_repeats(study, stage):
    recorded = study.results(stage, "staleness", "forecast")[-1]
    again = run_again(study, recorded).files
    assert again == {name: recorded.read(name) for name in recorded.record["files"]}


def validation_losses(study, policy):
    final = study.results("finals", "staleness", "forecast")[0]
    if policy != "retrain":
        return study.finished[final.id._replace(stage="policies", part=policy)].table("every1").loss
    retrained = (final.id._replace(stage="retraining", part=f"to{last}") for last in (4, 5, 6))
    runs = [final, *map(study.finished.get, retrained)]
    sizes = (len(texts_of(study, year)) for year in range(2004, 2008))
    return np.concatenate(
        [run.table("scores").loss[:n] for run, n in zip(runs, sizes, strict=True)]
    )


@pytest.mark.parametrize("policy", sorted(POLICIES - {"never"}))
def test_the_api_follows_a_policy_as_the_study_did_across_a_save(study, policy, tmp_path):
    model, losses = open_study(study.path).model("forecast", policy=policy), []
    for year in range(2004, 2010):
        losses += list(model.update(texts_of(study, year), year)["loss"])
        if year == 2006:
            model.save(tmp_path / "model.pt", with_text=True)
            model = load_model(tmp_path / "model.pt")
    [course] = [c for c in courses_of(study, "forecast") if (c.policy, c.every) == (policy, 1)]
    validated = list(validation_losses(study, policy))
    assert losses[: len(validated)] == pytest.approx(validated, rel=1e-3)
    if policy == "retrain":  # which alone forgets where it started
        assert losses[len(validated) :] == pytest.approx(list(course.losses[0]), rel=1e-3)
    caught_up = open_study(study.path).model("forecast", policy=policy)
    caught_up.catch_up()
    assert (caught_up.policy, caught_up.learnt_until) == (model.policy, model.learnt_until)
    assert list(caught_up.score(TEXTS, 2010).loss) == pytest.approx(model.score(TEXTS, 2010).loss)


def test_the_documented_example_runs(study, tmp_path, monkeypatch):
    shutil.copytree(study.path, tmp_path / "studies" / "titles-quick-staleness")
    monkeypatch.chdir(tmp_path)
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/staleness.md").read_text(), re.S)
    exec(example, names := {})
    updating = [course for course in courses_of(study, "forecast") if course.every]
    assert names["model"].policy == advised_course(updating).policy
    assert names["model"].learnt_until == "2026"


def test_mistakes_with_policies_and_saved_models_are_named(study, tmp_path):
    with pytest.raises(ValueError, match=r"no policy 'weekly' for lstm.*fine-tune"):
        open_study(study.path).model("lstm", policy="weekly")
    (tmp_path / "text.pt").write_text("not a model")
    torch.save({"weights": torch.ones(1)}, tmp_path / "other.pt")
    torch.save({"driftstudy_model": 99}, tmp_path / "later.pt")
    messages = {"text": "not a model", "other": "not a model", "later": "upgrade", "no": "read"}
    for name, message in messages.items():
        with pytest.raises(ValueError, match=message):
            load_model(tmp_path / f"{name}.pt")


@pytest.mark.parametrize("lost", ["*/*/*/*", "[cr]*/*/*/*", "[pcr]*/*/*/*seed[12]*", "*/*/lstm/*"])
def test_an_unfinished_study_is_reported(study, lost, tmp_path):
    copy = shutil.copytree(study.path, tmp_path / "copy")
    for path in copy.glob(f"runs/{lost}"):
        shutil.rmtree(path)
    filled = {one.section.name: one for one in fill_sections([Results(Study(copy), "lstm")])}
    assert "unfinished" in filled["summary"].prose[0].warnings[0]
    advice = filled["policies"].prose[0].answer
    assert ("No advice yet" in advice) == lost.startswith(("*/*/*", "[cr]"))


@needs_chromium
@viewing.needs_latex
def test_the_page_and_its_tables_fit(study, printed, tmp_path):
    out = study.path / "report"
    with viewing.sent_alone(out, tmp_path) as page:
        for name in ("staleness.csv", "policies.csv"):
            link = page.locator(f"a[download='{name}']").last
            assert viewing.download(page, link) == (name, (out / name).read_bytes())
        viewing.unfold(page)
        assert viewing.clipped(page, viewing.PHONE) == set()
    sources = {path.name: path.read_text() for path in out.glob("tables/*.tex")}
    assert viewing.latex_problems(sources, "11pt", tmp_path) == {}
