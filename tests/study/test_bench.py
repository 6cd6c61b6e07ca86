import json
import sys

import pytest
import torch
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

from models.batching.batches import ordered_batches, scored_tokens
from models.hardware import seeded
from models.recipe import PUBLISHED_DROPOUTS, Scale
from models.registry import find_model
from models.scoring import mean_loss
from study.bench import measures
from study.bench import steps as bench_steps
from study.bench import training as bench
from study.bench.commands import app
from study.bench.plain import PlainTraining, padded, train_plain
from tests.models.building import CPU, finish, scrambled, start
from tests.planted import planted_dataset, planted_records

DATA = planted_dataset((20,) * 4, train_timesteps=2)


@pytest.mark.parametrize("name", ["lstm", "drlm"])
def test_the_plain_model_with_our_weights_has_our_loss_and_gradients(name):
    ours = scrambled(name, DATA)
    plain = PlainTraining(find_model(name), ours.recipe, DATA, 0, CPU)
    twin = plain.model
    twin.conditioning.load_state_dict(ours.conditioning.state_dict())
    pairs = [(twin.embedding, ours.embedding), (twin.bias, ours.head.bias)]
    for theirs, layer in zip(twin.layers, ours.backbone.layers, strict=True):
        torch.nn.init.zeros_(theirs.bias_hh_l0)
        pairs += zip(theirs.parameters(), layer.parameters(), strict=False)
    for target, source in pairs:
        target.data.copy_(source)
    assert plain.mean_loss(DATA.test) == pytest.approx(mean_loss(ours, DATA.test), rel=1e-5)
    with seeded(CPU, 0):
        ours.loss(*ordered_batches(DATA.train, CPU))[0].backward()
    with seeded(CPU, 0):
        sum(twin.train()(*padded(DATA.train, CPU))).backward()
    assert_close([a.grad for a, _ in pairs], [b.grad for _, b in pairs])


def test_the_plain_recipe_learns_as_ours_does_from_as_many_tokens():
    data, scale = planted_dataset((100,) * 4, drift=False), Scale(16, 1, 128, epochs=4)
    ours = finish(start("lstm", data, scale))
    none = dict.fromkeys(PUBLISHED_DROPOUTS, 0)
    assert train_plain("lstm", scale, data, **none) == pytest.approx(ours.valid_loss, abs=0.05)
    assert train_plain("lstm", scale, data, learning_rate=1e-5) > ours.valid_loss + 0.5
    batches = PlainTraining(find_model("lstm"), ours.model.recipe, data, 0, CPU).batches()
    assert sum(scored_tokens(next(batches)) for _ in range(50)) / 50 == pytest.approx(128, rel=0.05)


def test_the_limit_counts_the_operations_that_torch_counts():
    recipe = find_model("drlm").recipe(Scale(12, 2, 64, epochs=1), DATA)
    model = PlainTraining(find_model("drlm"), recipe, DATA, 0, CPU).model
    matrices = [model.embedding, *(p for p in model.layers.parameters() if p.dim() == 2)]
    with FlopCounterMode(display=False) as counter:
        for matrix in matrices:
            (torch.ones(1, matrix.shape[1], requires_grad=True) @ matrix.T).sum().backward()
    expected = counter.get_total_flops()
    assert bench_steps.operations_per_token(recipe, len(DATA.vocabulary)) == expected


def test_rivals_take_turns_and_warming_up_is_not_counted(monkeypatch):
    calls, now = [], [0.0]
    monkeypatch.setattr(bench_steps, "clock", lambda device: now[0])

    def work(name, seconds):
        def once():
            now[0] += seconds if name in calls else 100
            calls.append(name)
            return 6

        return once

    rates = bench_steps.interleaved_rates({"a": work("a", 2), "b": work("b", 3)}, 20, CPU)
    assert rates == {"a": 3, "b": 2}
    assert "".join(calls) == "ab" * 5


def run(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["bench", *map(str, arguments)])
    with pytest.raises(SystemExit) as ended:
        app()
    return ended.value.code


@pytest.mark.slow
def test_the_command_reports_every_measure(tiny_model, tmp_path, monkeypatch, capsys):
    file = tmp_path / "texts.csv"
    file.write_text("text,year\n" + "".join(f"{r.text},{r.year}\n" for r in planted_records()))
    network = {"units": 8, "layers": 1, "tokens_per_step": 2048, "epochs": 1}
    monkeypatch.setattr(
        measures, "BUDGETS", {size: {"network": network} for size in measures.SIZES}
    )
    monkeypatch.setattr(measures, "QUICK_EFFORT", (0, 2048))
    monkeypatch.setattr(bench_steps, "TURN_SECONDS", 0)
    monkeypatch.setattr(bench_steps, "FEWEST_ROUNDS", 1)
    everything = [f"--only={measure}" for measure in bench.Measure] + [f"--source={tiny_model}"]
    assert run(monkeypatch, "--corpus", file, "--quick", "--json", *everything) == 0
    found = json.loads(capsys.readouterr().out)
    paper = found["steps"]["paper"]
    assert found["speedup"] == paper["ours"] / paper["plain"]
    assert found["share_of_limit"] == paper["ours"] / paper["limit"]
    assert paper["tokens_per_step"] == pytest.approx(64 * 7, rel=0.05)
    assert list(found["models"]["quick"]) == [
        "dt",
        "dwe",
        "drlm-id",
        "drlm",
        "forecast",
        "adaptive",
    ]
    assert list(found["padded"]) == ["transformer, paper", "transformer, standard", str(tiny_model)]
    low, high = found["perplexity"]["interval"]
    assert low < found["perplexity"]["ratio"] < high
    bench.show(found)
    text = capsys.readouterr().out
    assert f"{found['speedup']:.2f}x" in text
    assert f"{found['memory']['training']:,.0f}" in text
    assert f"peak so far of {found['classifier']['megabytes']:,.0f} MB" in text
    assert f"{found['scaling']['ratio']:.1f} times" in text


def test_a_missing_corpus_is_one_message(tmp_path, monkeypatch, capsys):
    assert run(monkeypatch, "--corpus", tmp_path / "absent.csv") == 2
    assert "absent.csv" in capsys.readouterr().err


@pytest.mark.slow
def test_the_reading_benchmark_prepares_every_title_twice(monkeypatch, capsys):
    assert run(monkeypatch, "reading", "--titles", 1000) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["documents"] == found["again"]["documents"] == 1_000
