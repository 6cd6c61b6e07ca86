import pytest

from study.execution.schedule import DRIVER_SECONDS, replay
from study.folder import RunId
from study.stages.plan import make_plan
from study.stages.stage import Outline


def plan(lag):
    config = {"settings": ["modeling"], "models": ["a", "b"], "trials": 12, "seeds": 3}
    traits = {"adapts": False, "skip_gram": False}
    study = {
        "config": {**config, "seed": 0, "search": {"lag": lag}},
        "models": dict.fromkeys("ab", traits),
    }
    return make_plan(Outline(study, labelled=False, finished={}, winner_of=lambda *_: 0))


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
