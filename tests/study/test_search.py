"""What a study's search tries, how the user configures it, and what it waits for."""

import math
from dataclasses import replace

import numpy as np
import optuna
import pytest

from corpora.errors import InputError
from study.api import open_study
from study.define.configuration import resolve
from study.define.draft import new_draft
from study.define.memory import runs_in_memory
from study.execution.dispatcher import Failure
from study.runs.rerun import run_again
from study.search.proposals import propose
from study.search.pruning import is_hopeless, pruning_limits
from study.search.rules import SAMPLERS, Rules
from study.search.space import trial_recipe
from study.store.definition import Choices, Range, Search
from study.store.ids import RunId
from tests.studies import opened, outcomes, request, run_here

RULES = Rules(seed=0, lag=2)
RATE = {"low": 1e-4, "high": 1.0, "log": True}
MIXED = Search(
    recipe={"rate": 0.01, "layers": 1, "cell": "a"},
    space={
        "rate": RATE,
        "layers": Range(low=1, high=4, whole=True),
        "cell": Choices(choices=["a", "b", "c"]),
    },
)
TINY = {"settings": "prediction", "network": {"units": 4, "epochs": 2}}


def trial(params, *losses, state="complete"):
    curve = [{"step": step, "valid_loss": loss} for step, loss in enumerate(losses, 1)]
    return {"state": state, "valid_loss": min(losses), "curve": curve, "params": params}


def planted_loss(params):
    rate = math.log10(params["rate"] / 0.1) ** 2
    return 0.05 * (rate + (params["layers"] - 3) ** 2 / 2 + (params["cell"] != "c"))


def searched(rules, trials):
    history = []
    for number in range(trials):
        params = propose(rules, MIXED, number, history[: rules.known(number)])
        history.append(trial(params, planted_loss(params)))
    return history


def search_of(path, model="lstm", **given):
    asked = request(path, None, **{"models": model, "settings": "modeling", **given})
    return new_draft(resolve(asked.given, "smoke")).definition.searches["modeling", model]


@pytest.mark.parametrize("sampler", [*SAMPLERS, "optuna.samplers:TPESampler"])
def test_every_sampler_repeats_itself_and_stays_within_the_ranges(sampler):
    rules = replace(RULES, sampler=sampler)
    history = searched(rules, 6)
    assert history == searched(rules, 6)
    assert history[0]["params"] == MIXED.recipe
    assert len({t["params"]["rate"] for t in history}) == 6
    assert all(b.holds(t["params"][key]) for key, b in MIXED.space.items() for t in history)


def test_a_planted_optimum_among_whole_numbers_and_choices_is_found():
    def median_best(sampler):
        searches = (searched(replace(RULES, seed=n, sampler=sampler), 25) for n in range(9))
        return np.median([min(t["valid_loss"] for t in history) for history in searches])

    assert median_best("guided") < 0.003 < median_best("random")


def test_models_share_their_opening_on_the_keys_that_they_share():
    other = Search(recipe={"extra": 0.1, "rate": 0.01}, space={"extra": RATE, "rate": RATE})
    for number in range(RULES.opening):
        assert RULES.known(number) == 0
        assert len({propose(RULES, s, number, [])["rate"] for s in (MIXED, other)}) == 1


def test_a_rivals_winner_is_tried_with_this_searchs_best_value_for_what_it_lacks():
    number = next(n for n in range(99) if RULES.tries_a_rival(n))
    history = searched(RULES, RULES.known(number))
    own = min(history, key=lambda t: t["valid_loss"])["params"]
    rival = [trial({"rate": 0.5}, 9.0), trial({"rate": 0.777, "layers": 9}, 8.0)]
    assert propose(RULES, MIXED, number, history, [rival]) == own | {"rate": 0.777}


@pytest.mark.parametrize("decay_share", [0, 0.5, 1])
def test_pruning_limits_follow_the_leader_and_spare_the_first_and_last_checks(decay_share):
    losses = np.linspace(5, 4, 10)
    history = [trial({}, *losses + 1), trial({}, *losses), trial({}, 0.1, state="pruned")]
    margins = np.array(pruning_limits(history, decay_share)) - losses[:-1]
    assert list(margins) == pytest.approx([math.inf, *(0.01 + np.arange(8, 0, -1) / 10)])
    assert pruning_limits(history[-1:], decay_share) == []


def test_a_trial_that_wins_as_its_rate_decays_late_is_not_pruned():
    """These are perplexities of real LSTMs on titles, with the schedule of the `paper` budget."""
    leader = "148 130 122 118 116 114 114 113 113 110 112 111 112 110 111 110 108 105 103 101"
    winner = "153 143 137 135 133 131 132 129 131 128 130 129 130 127 130 128 119 110 102 97"
    loser = "181 154 141 136 132 130 129 126 125 124 124 124 123 122 122 122 120 118 117 116"

    def losses(perplexities):
        return np.log(np.array(perplexities.split(), dtype=float))

    def is_pruned(perplexities):
        limits = pruning_limits([trial({}, *losses(leader))], decay_share=0.21)
        curve = trial({}, *losses(perplexities))["curve"]
        return any(is_hopeless(curve[:end], limits) for end in range(1, len(curve)))

    assert not is_pruned(winner)
    assert is_pruned(loser)


def test_the_default_ranges_are_wide_and_move_every_free_dropout(planted_file):
    search = search_of(planted_file, recipe={"lstm": {"word_dropout": 0.05}})
    assert set(search.space) == {"learning_rate", "weight_decay", "dropout_strength"}
    for key in ("learning_rate", "weight_decay"):
        assert search.space[key].high / search.space[key].low > 800
    params = propose(RULES, search, 0, [])
    assert trial_recipe(search, params) == search.recipe
    stronger = trial_recipe(search, params | {"dropout_strength": params["dropout_strength"] + 0.5})
    added = {key: stronger[key] - old for key, old in search.recipe.items() if stronger[key] != old}
    assert added == pytest.approx(
        {"input_dropout": 0.2, "weight_dropout": 0.1, "output_dropout": 0.25}
    )


def test_ranges_and_choices_as_typed_mean_what_clean_ones_do(planted_file):
    def space(layers, head, sampler):
        given = {"layers": layers, "head": head, "dropout_strength": {"low": 0, "high": 2}}
        return search_of(planted_file, space={"lstm": given}, search={"sampler": sampler})

    clean = space({"low": 1, "high": 3}, ["tied", "untied"], "tpe")
    assert clean == space({"low": 1.0, "high": "3"}, ["Tied", " untied", "tied"], "TPE")
    assert clean.space["dropout_strength"].high == 2
    assert "layer_dropout" in clean.dropouts


class FaultySampler(optuna.samplers.RandomSampler):
    def sample_independent(self, *_):
        raise KeyError("planted")


@pytest.mark.parametrize(
    ("table", "given", "cause"),
    [
        ("search", {"sampler": "bayes"}, "choose from guided, gp"),
        ("search", {"sampler": "nowhere:Sampler"}, "No module named 'nowhere'"),
        ("search", {"sampler": "builtins:dict"}, "not a subclass"),
        ("search", {"sampler": f"{__name__}:FaultySampler"}, "KeyError: 'planted'"),
        ("search", {"objective": "bleu"}, "choose from micro_ppl"),
        ("search", {"version": 1}, "unknown configuration key 'search.version'"),
        ("space", {"layers": {"low": 1, "high": 2.5}}, "layers.high is 2.5"),
        ("space", {"layers": {"low": 0, "high": 2}}, "at least 1"),
        ("space", {"layers": {"low": 1}}, "lacks space.lstm.layers.high"),
        ("space", {"layers": {"low": 1, "hi": 2, "high": 2}}, "'space.lstm.layers.hi'"),
        ("space", {"layers": 2}, "or a list of choices"),
        ("space", {"layers": [2]}, "at least two"),
        ("space", {"layers": [1, [2]]}, "valid integer"),
        ("space", {"input_dropout": [0.1, 1.5, 0.2]}, "below 1"),
        ("space", {"mixed_precision": {"low": 0, "high": 1}}, "list its choices"),
        ("space", {"head": {"low": 0, "high": 1}}, "list its choices"),
        ("space", {"head": ["tied", "tide"]}, "no head 'tide'"),
        ("space", {"head": ["tied", "mos"], "components": [2, 3]}, "only some of the listed"),
        ("space", {"head": list("abcdefgh"), "optimiser": list("abcdefgh")}, "over 50"),
        ("space", {"conditioning": ["none", "drlm"]}, "as a model"),
        ("recipe", {"dropout_strength": 1}, "fix each dropout"),
    ],
)
def test_an_impossible_search_is_refused_with_its_cause(planted_file, table, given, cause):
    with pytest.raises(InputError, match=cause):
        search_of(planted_file, **{table: given if table == "search" else {"lstm": given}})


def test_a_classifiers_objective_needs_labels(planted_file):
    with pytest.raises(InputError, match="needs labels"):
        search_of(planted_file, search={"objective": "f1"}, corpus={"label_column": "none"})


def test_memory_is_judged_by_the_largest_size_that_is_searched(planted_file, tmp_path):
    asked = request(planted_file, tmp_path, space={"all": {"units": [16, 1_000_000]}})
    with pytest.raises(InputError, match="GB of memory"):
        runs_in_memory(asked.draft(), local=True)


def test_searched_parts_and_sizes_reach_the_finals_and_the_saved_model(planted_file, tmp_path):
    space = {"optimiser": ["sgd", "adam"], "head": ["tied", "untied"], "units": [4, 6]}
    scope = {"models": "lstm", "trials": 4, "seeds": 1, "search": {"lag": 2}, **TINY}
    # This clip stalls SGD but not Adam, so that the winner has other parts than the recipe.
    recipe = {"lstm": {"clip": 1e-4, "weight_decay": 0}}
    folder = run_here(planted_file, tmp_path, space={"lstm": space}, recipe=recipe, **scope)
    search, trials = folder.searches["prediction", "lstm"], folder.trials("prediction", "lstm")
    for params, tried in ((run.record["params"], run.record["recipe"]) for run in trials):
        own = search.recipes[f"{params['head']}/{params['optimiser']}"]["learning_rate"]
        assert tried["learning_rate"] == pytest.approx(own * params["learning_rate_factor"], 0.01)
        assert all(tried[key] == params[key] for key in space)
    (final,) = folder.results("finals", "prediction", "lstm")
    assert final.record["recipe"] == folder.winner("prediction", "lstm").record["recipe"]
    assert final.record["recipe"]["optimiser"] == "adam"
    assert len(open_study(tmp_path).model("lstm").score(["a b"], 2007)) == 1


@pytest.mark.parametrize("objective", ["macro_ppl", "top1"])
def test_the_objective_chooses_the_winner_and_is_the_reports_metric(
    planted_file, tmp_path, objective
):
    scope = {"models": "lstm", "trials": 4, "seeds": 1, "search": {"objective": objective}, **TINY}
    folder = run_here(planted_file, tmp_path, until="search", **scope)
    complete = [run for run in folder.trials("prediction", "lstm") if run.complete]
    best = (min if objective == "macro_ppl" else max)(r.record["objective_score"] for r in complete)
    winner = folder.winner("prediction", "lstm")
    assert winner.record["objective_score"] == best

    # A final with the trial's own seed is the same model, and it stores every document's result.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("study.runs.briefing.derive_seed", lambda *_: winner.record["random_seed"])
        folder = run_here(planted_file, tmp_path, until="classification", **scope)
    if objective == "macro_ppl":
        scores = folder.results("finals", "prediction", "lstm")[0].table("scores")
        sums = scores[scores.split == "valid"].groupby("timestep")[["loss", "tokens"]].sum()
        assert best == pytest.approx(np.exp(sums.loss / sums.tokens).mean(), rel=1e-5)
    else:
        rows = folder.results("classification", "prediction", "lstm")[0].table("predictions")
        rows = rows[rows.split == "valid"]
        assert best == pytest.approx((rows.predicted.str[0] == rows.labels.str[0]).mean())

    complete[-1].record["objective_loss"] = -9  # whatever its validation loss
    folder.finished[complete[-1].id] = complete[-1]
    assert folder.winner("prediction", "lstm") is complete[-1]


RIVALS = {"models": "lstm,drlm", "trials": 8, "seeds": 1, "search": {"lag": 2}, **TINY}
RIVALS |= {"recipe": {"lstm": {"learning_rate": 1e-3}}, "space": {"lstm": {"learning_rate": RATE}}}


@pytest.mark.slow
def test_rivals_meet_in_the_same_way_in_any_order_and_after_any_pause(planted_file, tmp_path):
    calm = run_here(planted_file, tmp_path / "calm", until="search", **RIVALS)
    run_here(planted_file, tmp_path / "busy", "search", 5, 1, **RIVALS | {"trials": 5})
    busy = run_here(planted_file, tmp_path / "busy", "search", 5, 2, **RIVALS)
    assert outcomes(busy) == outcomes(calm)
    rival = min(calm.trials("prediction", "drlm", 4), key=lambda run: run.record["valid_loss"])
    borrowed = calm.trials("prediction", "lstm")[5]
    assert borrowed.record["params"].items() < rival.record["params"].items()
    assert run_again(calm, borrowed).record["valid_loss"] == borrowed.record["valid_loss"]


def test_a_search_goes_on_without_a_rival_that_is_left_out(planted_file, tmp_path):
    run_here(planted_file, tmp_path, until="search", **RIVALS | {"trials": 1})
    folder = run_here(planted_file, tmp_path, until="finals", **RIVALS | {"models": "drlm"})
    assert [len(folder.trials("prediction", model)) for model in ("lstm", "drlm")] == [1, 8]
    assert folder.results("finals", "prediction", "drlm")


@pytest.mark.parametrize("trouble", ["errors", "divergence"])
def test_a_search_goes_on_without_a_rival_that_has_stopped(planted_file, tmp_path, trouble):
    for trials in (8, 14):  # the second time, the rival is found stopped at the start
        asked = request(planted_file, tmp_path, "search", **RIVALS | {"trials": trials})
        with opened(asked) as (dispatcher, _):
            while job := dispatcher.claim():
                record = trial(job.params, 5 + job.id.trial / 100) | {"recipe": job.recipe}
                if job.id.model == "tfidf":
                    record |= {"objective_score": 0.5}
                if job.id.model == "drlm" and trouble == "errors":
                    dispatcher.fail(job.id, Failure.ERROR, "KeyError: 'x'")
                    continue
                if job.id.model == "drlm":
                    record |= {"state": "diverged", "valid_loss": None, "error": "not finite"}
                dispatcher.finish(job.id, record, {})
            assert {run_id.model for run_id in dispatcher.given_up} == {"drlm"}
            assert RunId("search", "prediction", "lstm", trials - 1) in dispatcher.study.finished


@pytest.mark.parametrize("table", ["recipe", "space"])
@pytest.mark.slow
def test_a_models_own_steps_are_not_cut_short_by_the_budgets_epochs(planted_file, tmp_path, table):
    given = {table: {"lstm": {"steps": [10, 300] if table == "space" else 300}}}
    scope = {"models": "lstm", "trials": 3, **TINY}
    runs = run_here(planted_file, tmp_path, "search", **scope, **given).runs
    trials = [run.record for run in runs if run.complete and run.id.model == "lstm"]
    assert all(trial["curve"][-1]["step"] == trial["recipe"]["steps"] for trial in trials)
    assert 300 in {trial["recipe"]["steps"] for trial in trials}
