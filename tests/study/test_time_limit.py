"""`--time-limit` sizes a study by measurement, and the study then keeps those sizes."""

import math

import pytest

from corpora.errors import InputError
from models.recipe import total_steps
from study.config.file import read_config_file
from study.config.schema import resolve
from study.console.terminal import console
from study.execution import estimate
from study.execution.assignment import Request, assign
from study.execution.driver import Driver
from study.execution.schedule import replay
from study.folder import STAGES, FolderWriter
from study.stages.plan import make_plan
from study.stages.stage import Outline
from tests.planted import planted_records
from tests.studies import open_dispatcher, run, write_corpus


def pretend_seconds(spec, recipe, data, *_):
    """A machine so slow that the planted corpus is a large one, and real time does not count."""
    tokens = total_steps(recipe, data) * recipe["tokens_per_step"]
    return tokens * (1 + (recipe["units"] / 40) ** 1.6) / 10


@pytest.fixture
def slow_machine(monkeypatch):
    monkeypatch.setattr(estimate, "training_seconds", pretend_seconds)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    path = tmp_path_factory.mktemp("corpus") / "larger.csv"
    return write_corpus(path, planted_records((500,) * 12))


def asked(path, out, address=None, **given):
    base = {"models": "lstm,drlm", "settings": "prediction", "resources": {"workers": 2}}
    return Request({"corpus": {"corpus": str(path)}, **base, **given}, out, address)


def days_of(assignment):
    """Replay the whole plan on the slow machine."""
    study, data = assignment.definition.study, assignment.definition.datasets["prediction"]
    whole = pretend_seconds(None, study["searches"]["prediction/lstm"]["recipe"], data)
    plan = make_plan(Outline(study, True, {}, lambda *_: 0))
    workers = assignment.config.resources.workers
    return replay(plan, lambda run_id: STAGES[run_id.stage].cost * whole, workers) / 86_400


@pytest.mark.parametrize("typed", ["90m", "1.5h", "1h30m", " 1 Hour 30 min", "5400 s"])
def test_a_time_as_typed_names_one_study(typed):
    config = resolve({"corpus": {"corpus": "sotu"}, "time_limit": typed}, "quick")
    assert config.study_name("sotu") == "sotu-90m"


@pytest.mark.parametrize("typed", [90, "1,5h", "1:30", "-1h", "0m", "3 months", "999d", "1" * 9999])
def test_an_unclear_or_impossible_time_is_refused(typed):
    with pytest.raises(InputError, match=r"time_limit: .*(with its unit|365 days)"):
        resolve({"corpus": {"corpus": "sotu"}, "time_limit": typed}, "quick")


def test_more_time_buys_text_then_width_then_trials_and_is_used(corpus, tmp_path, slow_machine):
    configs = []
    for days in (1, 5, 25, 100):
        assignment = assign(asked(corpus, tmp_path, time_limit=f"{days}d"), gpu=False)
        assert 0.7 * days < days_of(assignment) < days
        configs.append(assignment.config)
    assert configs[0].corpus.max_tokens < (configs[1].corpus.max_tokens or math.inf)
    assert configs[2].corpus.max_tokens is None
    assert configs[0].network.units < configs[1].network.units < configs[2].network.units
    assert configs[2].trials < 12 < configs[3].trials


def test_what_the_user_gives_is_kept_and_more_workers_are_used(corpus, tmp_path, slow_machine):
    given = {"trials": 10, "network": {"units": 24}, "resources": {"workers": 8}}
    assignment = assign(asked(corpus, tmp_path, time_limit="1d", **given), gpu=False)
    config = assignment.config
    assert (config.trials, config.network.units, config.search.lag) == (10, 24, 4)
    assert 0.6 < days_of(assignment) < 1


def test_a_sized_study_resumes_and_repeats_without_being_timed(
    corpus, tmp_path, slow_machine, monkeypatch
):
    first = assign(asked(corpus, tmp_path / "a", time_limit="2d", models="lstm+cache"), gpu=False)
    with FolderWriter(first.path) as writer:
        open_dispatcher(writer, first, [])
    monkeypatch.delattr(estimate, "time_searches")
    for given in ({}, {"time_limit": "48h"}):
        again = assign(asked(corpus, first.path, models="lstm", **given), gpu=False)
        assert again.definition.study == first.definition.study
    with pytest.raises(InputError, match="time_limit was '2d' and is now '3d'"):
        assign(asked(corpus, first.path, time_limit="3d"), gpu=False)
    repeat = Request(read_config_file(first.path / "repeat.toml"), tmp_path / "b")
    repeated = assign(repeat, gpu=False).definition.study
    assert repeated["config"] | {"time_limit": "2d"} == first.definition.study["config"]
    assert all(repeated[key] == first.definition.study[key] for key in ("models", "searches"))


def test_a_model_added_later_shares_the_softmax_unless_it_has_its_own(
    corpus, tmp_path, slow_machine
):
    first = assign(asked(corpus, tmp_path, time_limit="25d"), gpu=False)
    with FolderWriter(first.path) as writer:
        open_dispatcher(writer, first, [])
    grown = assign(asked(corpus, tmp_path, models="dt"), gpu=False).definition.study
    assert {search["recipe"]["head"] for search in grown["searches"].values()} == {"adaptive"}
    with pytest.raises(InputError, match="replace the output layer of zaremba-medium"):
        assign(asked(corpus, tmp_path, models="zaremba-medium"), gpu=False)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"time_limit": "1h"}, r"does not fit in 1h: it needs about \d"),
        ({"time_limit": "1d", "budget": "quick"}, "give one"),
        ({"time_limit": "1d", "address": "127.0.0.1:1"}, "times this machine"),
    ],
)
def test_an_impossible_limit_is_refused(planted_file, tmp_path, slow_machine, given, cause):
    with pytest.raises(InputError, match=cause):
        assign(asked(planted_file, tmp_path, **given), gpu=False)


@pytest.mark.parametrize(("budget", "warned"), [("paper", True), ("smoke", False)])
def test_a_study_of_days_names_the_flag_before_it_starts(
    planted_file, tmp_path, slow_machine, monkeypatch, budget, warned
):
    """The small study is not even timed, so the slow machine goes unnoticed."""
    warnings = []
    monkeypatch.setattr(estimate, "warn", warnings.append)
    monkeypatch.setattr(Driver, "_connect", lambda *_: 1 / 0)
    with (
        console.capture(),
        Driver(asked(planted_file, tmp_path, budget=budget)) as driver,
        pytest.raises(ZeroDivisionError),
    ):
        driver.run()
    assert any("days" in text and "--time-limit" in text for text in warnings) == warned


def test_the_command_says_what_it_chose(planted_file, tmp_path):
    flags = ["--models", "lstm", "--settings", "modeling", "--time-limit", "1 day", "--dry-run"]
    printed = run("study.tune", "--corpus", planted_file, *flags, cwd=tmp_path)
    assert "studies/planted-1d: planted sized for 1d" in printed
    assert "20 epochs; 40 trials a search, 5 seeds" in printed
    assert "[network]" in printed
    assert not (tmp_path / "studies").exists()
