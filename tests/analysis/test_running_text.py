"""The report on running text, test-time variants and probes."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from analysis.rendering.drawing import Styles
from analysis.rendering.output import report_files
from analysis.results import Results
from analysis.results.discovery import analyse
from analysis.sections import fill_sections
from analysis.sections.common.names import PUBLISHED_OPTIMISERS
from analysis.sections.methods import methods
from analysis.sections.probes import context_rises, fit_decay
from analysis.sections.running_text import PUBLISHED_PTB, static_table
from analysis.statistics.comparisons import BETTER
from models.registry import MODELS
from models.toolbox.published import SYSTEMS
from study.store.ids import ModelName
from tests.analysis.reading import findings, tables
from tests.running import OWN
from tests.studies import run_here


@pytest.fixture(scope="module")
def study(static_study):
    return Results(static_study, "lstm")


def test_the_table_holds_the_stored_scores_and_marks_a_real_gain(study):
    table = static_table(study)
    row = next(row for row in table.cells if row[0].text == "LSTM + cache")
    runs = study.folder.results("recursive", "static", "lstm+cache")
    sums = [run.table("scores").groupby("split")[["loss", "tokens"]].sum() for run in runs]
    means = sum(np.exp(part["loss"] / part["tokens"]) for part in sums) / len(sums)
    size = study.folder.results("finals", "static", "lstm")[0].record["parameters"]
    assert [cell.text for cell in row[1:]] == [
        f"{size:,}",
        f"{means.valid:.1f}",
        f"{means.test:.1f}",
    ]
    assert row[3].verdict == BETTER
    assert {c.metric.name for c in study.comparisons["static", "perplexity"]} == {"micro_ppl"}
    assert "is better than LSTM" in findings(study, "static")["Learning while reading"]


def test_published_figures_stand_apart_and_only_beside_the_real_ptb(study, monkeypatch):
    monkeypatch.setitem(PUBLISHED_PTB, "lstm+cache", ("24M", 53.9, 52.8))
    assert "Published" not in static_table(study).markdown()
    monkeypatch.setitem(study.corpus, "original_source", True)
    table = static_table(study)
    assert table.groups == [("", 1), ("Measured here", 3), ("Published, at full size", 3)]
    rows = {row[0].text: [cell.text for cell in row[4:]] for row in table.cells}
    assert (rows["LSTM + cache"], rows["LSTM"]) == (["24M", "53.9", "52.8"], ["–"] * 3)
    assert "not comparable" in " ".join(table.notes)


def test_every_published_figure_belongs_to_a_model():
    assert {ModelName(model).parent for model in PUBLISHED_PTB} <= set(MODELS)


def test_the_methods_say_which_published_optimiser_was_replaced(study, running_text, tmp_path):
    assert {name: system.optimiser for name, system in SYSTEMS.items()} == PUBLISHED_OPTIMISERS
    assert "published optimiser" not in methods(study)
    given = {"models": "awd-lstm, rmn", "recipe": {"rmn": {"optimiser": "sgd"}}}
    short = {"trials": 0, "seeds": 1, "probes": False, "network": {"steps": 1}}
    text = methods(Results(run_here(running_text, tmp_path, **given, **short), "awd-lstm"))
    assert "We optimised AWD-LSTM with AdamW. We optimised RMN with SGD." in text
    assert "For AWD-LSTM that is not the published optimiser." in text


def test_the_page_has_the_probes_and_says_nothing_of_time(study):
    files = report_files([study], fill_sections([study]))
    assert {name for name in files if name.endswith(".png")} == {
        f"figures/{name}.png"
        for name in ("gains", "context", "mutual-information", "search-static")
    }
    page = files["index.html"].decode()
    assert "Which model predicts topics best?" in page
    assert "timestep" not in page.lower()
    assert f"topics,static,{OWN},micro_ppl," in files["results.csv"].decode()


def test_a_context_rise_is_the_change_in_perplexity(study):
    table = study.folder.results("probes", "static", "lstm")[0].table("context")
    chosen = "change == 'truncate' and distance == 1"
    intact, changed = np.exp(table.query(chosen)[["intact", "loss"]].mean())
    [rise] = context_rises(study).query(f"model == 'lstm' and {chosen}").itertuples()
    assert rise.mean == pytest.approx(100 * (changed / intact - 1), abs=1e-3)
    assert rise.low < rise.mean < rise.high


def test_the_fit_tells_a_power_law_from_an_exponential_and_stops_at_noise():
    distance = np.array([1, 2, 4, 8, 16, 32, 64])
    power = fit_decay(
        pd.DataFrame({"distance": distance, "excess": [*3 / distance[:5] ** 0.7, -1, 9]})
    )
    assert (power.exponent, power.scale, power.power_fit) == pytest.approx((0.7, 3, 1))
    exponential = fit_decay(pd.DataFrame({"distance": distance, "excess": 0.8**distance}))
    assert exponential.power_fit < exponential.exponential_fit == pytest.approx(1)


def test_every_built_in_model_has_its_own_colour_and_every_variant_its_own_line():
    styles = Styles([SimpleNamespace(models=[*MODELS, OWN], title=str)])
    assert len({styles.colour(model) for model in [*MODELS, OWN]}) == len(MODELS) + 1
    lines = [styles.line(f"mos{ending}") for ending in ("", "-f", "+cache", "+dynamic")]
    assert len({line["linestyle"] for line in lines}) == 4
    assert len({line["color"] for line in lines}) == 1


def test_a_dated_study_without_a_search_reports_its_variants_beside_running_text(
    study, planted_file, tmp_path
):
    given = {"models": "lstm+cache", "settings": "prediction", "trials": 0, "seeds": 1}
    dated = Results(run_here(planted_file, tmp_path, **given), "lstm")
    assert ("lstm+cache", "lstm-f") in {
        (c.model, c.baseline) for c in dated.comparisons["prediction", "perplexity"]
    }
    shown = {
        name: table.markdown()
        for name, table in tables(*analyse([dated.folder, study.folder])).items()
    }
    assert "LSTM + cache" in shown["table3-prediction-perplexity"]
    assert "LSTM + cache remembers" in shown["configurations-prediction-planted"]
    assert "no search" in shown["configurations-prediction-planted"]
    assert "table-static-perplexity-topics" in shown
