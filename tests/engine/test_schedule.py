import pytest

from study.define.configuration import resolve
from study.plan.schedule import DRIVER_SECONDS, replay
from study.plan.stages import Planner
from study.store.definition import Definition, ModelEntry
from study.store.ids import RunId, SearchId


def plan(lag):
    given = {"settings": ["modeling"], "models": ["a", "b"], "trials": 12, "seeds": 3}
    config = resolve(given | {"corpus": {"corpus": "sotu"}, "search": {"lag": lag}}, "smoke")
    models = dict.fromkeys("ab", ModelEntry(title="", adapts=False, skip_gram=False))
    definition = Definition(name="", config=config, models=models, searches={})
    winners = {SearchId("modeling", model): 0 for model in models}
    return Planner(definition, labelled=False, winners=winners).plan()


@pytest.mark.parametrize(
    ("lag", "workers", "rounds"), [(1, 1, 32), (1, 2, 16), (1, 99, 12 + 2), (4, 99, 3 + 2)]
)
def test_replay_gives_the_closed_form_for_equal_runs(lag, workers, rounds):
    seconds = replay(plan(lag), lambda _: 1000, workers)
    assert seconds == pytest.approx(1000 * rounds, abs=32 * DRIVER_SECONDS + 1e-6)


def test_the_driver_limits_a_study_of_instant_runs():
    assert replay(plan(1), lambda _: 0, 99) == pytest.approx(32 * DRIVER_SECONDS)


def test_every_planned_id_reads_back_from_its_text():
    ids = [*plan(1), RunId("classification", "modeling", "majority")]
    assert [RunId.parse(str(run_id)) for run_id in ids] == ids
