"""`--time-limit` sizes a study by measurement, and the study then keeps those sizes."""

import math

import pytest

from corpora.errors import InputError
from corpora.loading import load_corpus
from models.recipe import total_steps
from study.console.terminal import console
from study.define import estimate
from study.define.config_file import read_config_file
from study.define.configuration import Resources, resolve
from study.define.draft import study_name
from study.define.request import Request
from study.define.sizing import Candidate
from study.define.time_limit import sizes_for
from study.execution.driver import Driver
from study.plan.schedule import replay
from study.plan.stages import Planner, expected_cost
from tests.planted import planted_records
from tests.studies import run, store, write_corpus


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


def days_of(draft, workers=2):
    """Replay the whole plan on the slow machine."""
    recipe = draft.definition.search("prediction", "lstm").recipe
    whole = pretend_seconds(None, recipe, draft.datasets["prediction"])
    plan = Planner(draft.definition, labelled=True).plan()

    def seconds(run_id):
        is_floor = run_id.model in draft.definition.of_kind("counts", "classifier")
        return 0 if is_floor else expected_cost(draft.definition, draft.corpus, run_id) * whole

    return replay(plan, seconds, workers) / 86_400


@pytest.mark.parametrize("typed", ["90m", "1.5h", "1h30m", " 1 Hour 30 min", "5400 s"])
def test_a_time_as_typed_names_one_study(typed):
    config = resolve({"corpus": {"corpus": "sotu"}, "time_limit": typed}, "quick")
    assert study_name(config, "sotu") == "sotu-90m"


@pytest.mark.parametrize("typed", [90, "1,5h", "1:30", "-1h", "0m", "3 months", "999d", "1" * 9999])
def test_an_unclear_or_impossible_time_is_refused(typed):
    with pytest.raises(InputError, match=r"time_limit: .*(with its unit|365 days)"):
        resolve({"corpus": {"corpus": "sotu"}, "time_limit": typed}, "quick")


@pytest.mark.slow
def test_more_time_buys_text_then_width_then_trials_and_is_used(corpus, tmp_path, slow_machine):
    configs = []
    for days in (1, 5, 25, 100):
        draft = asked(corpus, tmp_path, time_limit=f"{days}d").draft()
        assert 0.7 * days < days_of(draft) < days
        configs.append(draft.config)
    assert configs[0].corpus.max_tokens < (configs[1].corpus.max_tokens or math.inf)
    assert configs[2].corpus.max_tokens is None
    assert configs[0].network.units < configs[1].network.units < configs[2].network.units
    assert configs[2].trials < 12 < configs[3].trials


def test_what_the_user_gives_is_kept_and_more_workers_are_used(corpus, tmp_path, slow_machine):
    given = {"trials": 10, "network": {"units": 24}, "resources": {"workers": 8}}
    draft = asked(corpus, tmp_path, time_limit="1d", **given).draft()
    config = draft.config
    assert (config.trials, config.network.units, config.search.lag) == (10, 24, 4)
    assert 0.6 < days_of(draft, workers=8) < 1


def test_a_shortened_training_is_estimated_like_one_that_was_timed_so(corpus, slow_machine):
    """The later stages do not get shorter with it."""
    given = {"corpus": {"corpus": str(corpus)}, "models": "lstm", "time_limit": "1d"}

    def timed_with(epochs):
        sizes = sizes_for(100_000, math.inf, adaptive=True)
        sizes["network"]["epochs"] = epochs
        return Candidate(sizes, given, load_corpus, Resources(workers=1))

    shortened = timed_with(8).seconds({"network": {"epochs": 2}})
    assert shortened == pytest.approx(timed_with(2).seconds({}), rel=1e-3)


def test_a_sized_study_resumes_and_repeats_without_being_timed(
    corpus, tmp_path, slow_machine, monkeypatch
):
    first = store(asked(corpus, tmp_path / "a", time_limit="2d", models="lstm+cache"))
    monkeypatch.delattr(estimate, "time_searches")
    for given in ({}, {"time_limit": "48h"}):
        again = asked(corpus, first.path, models="lstm", **given).draft()
        assert again.definition == first.definition
    with pytest.raises(InputError, match="time_limit was '2d' and is now '3d'"):
        asked(corpus, first.path, time_limit="3d").draft()
    repeat = Request(read_config_file(first.path / "repeat.toml"), tmp_path / "b")
    repeated = repeat.draft().definition
    assert repeated.config.replace(time_limit="2d") == first.config
    assert (repeated.models, repeated.searches) == (first.models, first.searches)


def test_a_model_added_later_shares_the_softmax_unless_it_has_its_own(
    corpus, tmp_path, slow_machine
):
    store(asked(corpus, tmp_path, time_limit="25d"))
    grown = asked(corpus, tmp_path, models="dt").draft().definition
    assert {search.recipe["head"] for search in grown.network_searches.values()} == {"adaptive"}
    with pytest.raises(InputError, match="replace the output layer of zaremba-medium"):
        asked(corpus, tmp_path, models="zaremba-medium").draft()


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
        asked(planted_file, tmp_path, **given).draft()


@pytest.mark.parametrize(("budget", "warned"), [("paper", True), ("smoke", False)])
def test_a_study_of_days_names_the_flag_before_it_starts(
    planted_file, tmp_path, slow_machine, monkeypatch, budget, warned
):
    """The small study is not even timed, so the slow machine goes unnoticed."""
    warnings = []
    monkeypatch.setattr("study.execution.driver.warn", warnings.append)
    monkeypatch.setattr(Driver, "_connect", lambda *_: 1 / 0)
    with (
        console.capture(),
        Driver(asked(planted_file, tmp_path, budget=budget)) as driver,
        pytest.raises(ZeroDivisionError),
    ):
        driver.run()
    assert any("days" in text and "--time-limit" in text for text in warnings) == warned


@pytest.mark.slow
def test_the_command_says_what_it_chose(planted_file, tmp_path):
    flags = ["--models", "lstm", "--settings", "modeling", "--time-limit", "1 day", "--dry-run"]
    printed = run("study.tune", "--corpus", planted_file, *flags, cwd=tmp_path)
    assert "studies/planted-1d: planted sized for 1d" in printed
    assert "20 epochs; 40 trials a search, 5 seeds" in printed
    assert "[network]" in printed
    assert not (tmp_path / "studies").exists()
