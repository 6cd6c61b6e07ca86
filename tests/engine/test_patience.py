"""When a silent run is called stalled. test_failures.py has one that really hangs."""

from study.execution.patience import Patience
from study.store.ids import RunId

CHOICE = RunId("recursive", "prediction", "drlm-f", trial=0)


def test_a_silent_run_is_judged_only_by_runs_that_did_the_same_work():
    patience, first, second = Patience(), CHOICE._replace(seed=0), CHOICE._replace(seed=1)
    patience.note(CHOICE, 190)
    assert patience.seconds(first, is_training=False) == 900
    patience.note(first, 420)
    assert patience.seconds(second, is_training=False) == 840
    assert patience.seconds(second, is_training=True) == 60


def test_a_new_policy_gets_a_quarter_of_an_hour_or_twice_the_time_of_the_slowest():
    patience = Patience()
    cheap, slow, new = (RunId("policies", "staleness", "lstm", 0, 0, part) for part in "abc")
    patience.note(cheap, 5)
    assert patience.seconds(cheap._replace(seed=1), is_training=False) == 60
    assert patience.seconds(new, is_training=False) == 900
    patience.note(slow, 2000)
    assert patience.seconds(new, is_training=False) == 4000
