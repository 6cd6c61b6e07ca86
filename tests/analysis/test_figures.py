"""Series with equal values, which a figure must still keep apart."""

import math

import pytest

from analysis.rendering.drawing import Styles
from analysis.results import Results
from analysis.sections import search
from analysis.sections.common import figures, search_figure
from study.metrics import MICRO
from study.plan.study import Study
from tests.analysis.folders import PlantedStudy


def drawn(module, monkeypatch):
    """Makes a module's figures come back unsaved."""
    monkeypatch.setattr(module, "finish", lambda figure, *_: figure)
    return module


def unshared(path, **changes):
    folder = PlantedStudy(settings=["prediction"], seeds=2, **changes).write(path)
    return Results(Study(folder), "lstm")


def marks(line):
    """Where a line's points lie on the figure, in pixels."""
    return [tuple(point) for point in line.get_transform().transform(line.get_xydata()).round()]


def test_models_with_equal_scores_each_keep_a_line_and_a_titled_panel(tmp_path, monkeypatch):
    def all_right(self, run_id, random):
        frame = self.documents(run_id.setting)
        return frame.assign(labels=[[0]] * len(frame), predicted=[[0]] * len(frame))

    monkeypatch.setattr(PlantedStudy, "predictions", all_right)
    study = unshared(tmp_path, trials=1)
    shown = [(study, study.main_score, study.models)]
    levels, *gaps = drawn(figures, monkeypatch).time_figure(shown, Styles([study]), "", "").axes
    assert {y for line in levels.lines for y in line.get_ydata()} == {100}
    assert len({marks(line)[0] for line in levels.lines}) == len(study.models) == 10
    assert [axes.get_title() for axes in gaps] == [study.title(m) for m in study.models[1:]]
    assert [len(axes.collections) for axes in gaps] == [1] * 9  # one band each


@pytest.mark.parametrize("state", ["complete", "pruned"])
def test_trials_with_equal_values_do_not_hide_each_other(tmp_path, monkeypatch, state):
    study = unshared(tmp_path, trials=2, labels=[])
    for model in study.trained:
        winner = study.folder.winner("prediction", model)
        for trial in study.folder.trials("prediction", model):
            if trial.id != winner.id:
                trial.record.update(winner.record | {"state": state})
            trial.record.update(params={"input_dropout": 0.0, "learning_rate": 0.01})
    figure = drawn(search_figure, monkeypatch).search_figure(study, "prediction", Styles([study]))
    (axes,) = (axes for axes in figure.axes if axes.get_xlabel() == "input dropout")
    assert len({mark for line in axes.lines for mark in marks(line)}) == 10
    assert min(x for line in axes.lines for x, _ in marks(line)) >= zero(axes)


def test_a_study_without_a_search_draws_each_networks_learning_curve(tmp_path, monkeypatch):
    study = unshared(tmp_path, trials=0, labels=[], models=["lstm", "drlm"])
    first = study.folder.results("finals", "prediction", "drlm")[0]
    first.record["curve"] = [{"step": 7, "valid_loss": math.log(90)}]
    drawn(search_figure, monkeypatch)
    (figure,) = search.SECTION.figures([study], Styles([study]))
    lstm, drlm = figure.axes[0].lines
    assert len(lstm.get_xdata()) == 8
    assert list(drlm.get_xydata()[0]) == pytest.approx([7, 90])


def zero(axes):
    return round(axes.transData.transform([0, 0])[0])


def test_no_band_is_cut_off_and_each_time_axis_names_two_periods(planted, monkeypatch):
    study = planted(settings=["prediction"], trials=1, labels=[], cluster_size=30)
    shown = [(study, MICRO, study.trained)]
    _, *gaps = drawn(figures, monkeypatch).time_figure(shown, Styles([study]), "", "").axes
    bands = figures.through_time(study, MICRO).query("model in @study.trained")
    for axes in gaps:
        bottom, top = axes.get_ylim()
        assert bottom < bands["low"].min() < bands["high"].max() < top
        assert len(axes.get_xticks()) >= 2
