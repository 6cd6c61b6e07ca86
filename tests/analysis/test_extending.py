"""A metric and a section are each one entry in one table, and a new stage needs none."""

import pandas as pd
import pytest

import analysis.sections
from analysis.rendering.table import Table, text_columns
from analysis.results import Results
from analysis.sections.section import Section, each
from study.metrics import METRICS, Direction, Metric, Scale, Source
from study.plan.study import Study
from study.store.ids import RunId
from study.store.runs import Run
from tests.analysis.folders import EFFECTS, PlantedStudy
from tests.analysis.reading import report, said, tables


def period_table(study):
    rows = [[entry["label"]] for entry in study.corpus["timeline"]]
    return Table(f"periods{study.suffix}", "The periods", text_columns("Period"), rows)


SECTION = Section(
    "toy",
    "When does the text begin?",
    applies=lambda study: study.corpus["name"] == "speeches",
    answer=lambda study: f"It begins in {study.period(0)}.",
    tables=each(period_table),
)


def written(path, **changes):
    given = {"models": ["lstm", "drlm"], "settings": ["modeling"], "trials": 0, "labels": []}
    return PlantedStudy(**given | changes).write(path)


@pytest.mark.usefixtures("no_figures")
@pytest.mark.parametrize(("direction", "mark"), [(Direction.LOWER, "*"), (Direction.HIGHER, "†")])
def test_a_new_metric_is_measured_compared_and_shown(tmp_path, monkeypatch, direction, mark):
    source = Source("scores", "loss", "tokens")
    toy = Metric("nats", "nats a word", "perplexity", direction, Scale(3, " nats", 3), source)
    monkeypatch.setitem(METRICS, toy.name, toy)
    out = report(written(tmp_path))
    gap = pd.read_csv(out / "comparisons.csv").set_index("metric").loc["nats"]
    assert gap["difference"] == pytest.approx(EFFECTS["drlm"], abs=0.01)
    mean = pd.read_csv(out / "results.csv").set_index(["metric", "model"])["mean"]["nats", "drlm"]
    table = (out / "tables/table1-modeling-perplexity.md").read_text().replace("\\", "")
    assert f"{mean:.3f}{mark}" in table
    assert ("except in nats a word" in table) == (direction is Direction.HIGHER)


@pytest.mark.usefixtures("no_figures")
def test_a_new_section_appears_where_it_applies(tmp_path, monkeypatch):
    monkeypatch.setattr(analysis.sections, "SECTIONS", [*analysis.sections.SECTIONS, SECTION])
    out = report(written(tmp_path / "a"))
    assert "It begins in 2000." in (out / "index.html").read_text()
    assert list(pd.read_csv(out / "tables/periods.csv")["Period"]) == list(range(2000, 2010))
    other = report(written(tmp_path / "b", name="letters"))
    assert SECTION.title not in (other / "index.html").read_text()


def test_runs_of_an_unknown_stage_are_costed_and_missed(tmp_path):
    folder = Study(written(tmp_path))
    done, to_do = (RunId("toy", "modeling", "lstm", seed=seed) for seed in (0, 1))
    folder.plan |= {done: (), to_do: ()}
    folder.finished[done] = Run(done, tmp_path, {"state": "complete", "seconds": 7, "files": {}})
    study = Results(folder, "lstm")
    cost = tables(study)["cost"]
    assert (cost.columns[-2].title, cost.rows[0][-2]) == ("Toy", "7.0")
    assert "toy (LSTM 1)" in said(study)
