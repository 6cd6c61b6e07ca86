"""A pretrained model is scored as `transformers` scores it, and stores only what it learns."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.testing import assert_close

from corpora.errors import InputError
from corpora.loading import load_corpus
from corpora.options import CorpusOptions
from corpora.text.encoding import encode_texts
from models import conformance
from models.batching.batches import ordered_batches
from models.own_tokens import Tokeniser
from models.pretrained.checking import check_snapshot
from models.pretrained.network import length_groups
from models.pretrained.source import find_snapshot, locate
from models.recipe import Scale
from models.registry import find_model
from models.scoring import score
from models.spec import ModelSpec
from models.tasks.generation import completed_texts
from models.training import Training
from tests.models.building import CPU, finish
from tests.planted import planted_records
from tests.pretrained import ARCHITECTURES, Hurried, real_model, write_tiny_model

pytestmark = pytest.mark.slow

TEXTS = ["the naïve words of 猫 , again", "one", "unheard of <|endoftext|> in 2019 " * 4, "a b"]
SCALE = Scale(units=8, layers=1, tokens_per_step=200, steps=3)


@pytest.fixture(scope="module")
def corpus():
    frame = pd.DataFrame([(r.text, r.year) for r in planted_records((10,) * 6)])
    options = CorpusOptions("planted", subwords=300, pretokenised=True)
    return load_corpus(options, frame.set_axis(["text", "year"], axis=1))


@pytest.fixture(scope="module")
def data(corpus):
    return corpus.dataset("prediction")


def start(data, **chosen):
    spec = find_model("pretrained", chosen)
    return Training(spec, spec.recipe(SCALE, data) | chosen, data, 0, CPU)


def encoded(corpus, texts, timestep=0):
    data = corpus.dataset("prediction")
    return encode_texts(texts, timestep, data.vocabulary, corpus.describe([]), data.merges)


def plain_losses(source, texts, prefix="", whole_first_word=True):
    """Each text's loss after its first word and that word's end, from `transformers` alone."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    network = AutoModelForCausalLM.from_pretrained(source)
    tokeniser, losses = AutoTokenizer.from_pretrained(source), []
    starts = [token for piece, token in tokeniser.get_vocab().items() if piece.startswith("Ġ")]
    starts.append(tokeniser.eos_token_id)
    for text in texts:
        whole, given = (
            tokeniser.encode(f"{prefix} {part}", split_special_tokens=True)
            for part in (text.strip(), text.split()[0])
        )
        ids = torch.tensor([[tokeniser.eos_token_id, *whole, tokeniser.eos_token_id]])
        labels = ids.masked_fill(torch.arange(ids.shape[1]) <= len(given), -100)
        output = network(ids, labels=labels)
        ended = output.logits[0, len(given)].softmax(0)[starts].sum().log().item()
        losses.append(output.loss.item() * (labels >= 0).sum().item() + ended * whole_first_word)
    return np.array(losses)


@pytest.mark.parametrize("kind", [*(name for name in ARCHITECTURES if name != "bert"), "real"])
def test_the_loss_a_word_equals_a_plain_forward_pass(kind, corpus, data, tmp_path, monkeypatch):
    monkeypatch.setattr("models.pretrained.network.CALL_TOKENS", 10)
    source = real_model() if kind == "real" else write_tiny_model(tmp_path, kind)
    check_snapshot(find_snapshot(source, "main"))
    model, documents = start(data, source=source).model, encoded(corpus, TEXTS)
    scores, expected = score(model, documents), plain_losses(source, TEXTS)
    assert_close(scores["loss"], expected, rtol=1e-4, atol=1e-4)
    assert scores["tokens"].tolist() == [len(text.split()) for text in TEXTS]
    model = start(data, source=source, whole_first_word=False).model
    expected = plain_losses(source, TEXTS, whole_first_word=False)
    assert_close(score(model, documents)["loss"], expected, rtol=1e-4, atol=1e-4)
    [batch] = ordered_batches(documents, CPU)
    trained_on = model.eval().loss(batch)[0].item() * len(model.translated(batch).targets)
    assert trained_on == pytest.approx(expected.sum(), rel=1e-4)


def test_logits_far_from_zero_keep_their_gradient_in_bfloat16(tiny_model, data, monkeypatch):
    """GPT-2's lie near -81, because its word vectors share a large part."""
    monkeypatch.setattr("models.head.fast_precision", lambda _: torch.bfloat16)
    head, random = start(data, source=tiny_model).model.head, torch.Generator().manual_seed(0)
    [batch] = ordered_batches(data.valid, CPU)
    batch.targets %= len(head.bias)
    hidden = (0.3 * torch.randn(len(batch), 16, generator=random) + 1).requires_grad_()
    table = torch.randn(len(head.bias), 16, generator=random) / 2 - 5
    exact = torch.nn.functional.cross_entropy(hidden @ table.T + head.bias, batch.targets)
    head.mixed_precision = True
    [found], [expected] = (
        torch.autograd.grad(loss, hidden) for loss in (head.mean_loss(hidden, table, batch), exact)
    )
    assert (found - expected).norm() < 0.01 * expected.norm()


def test_a_date_prefix_is_read_but_not_scored_and_is_held_after_training(tiny_model, corpus, data):
    model = start(data, source=tiny_model, conditioning="date").model
    last = data.train_timesteps - 1
    for timestep, read in ((0, 0), (last, last), (last + 1, last)):
        expected = plain_losses(tiny_model, TEXTS, f" {data.periods[read]}:")
        found = score(model, encoded(corpus, TEXTS, timestep))["loss"]
        assert_close(found, expected, rtol=1e-4, atol=1e-4)


def test_a_generated_text_has_the_probability_that_scoring_gives_it(tiny_model, corpus, data):
    spec = Hurried().given({"source": tiny_model, "adaptation": "full", "conditioning": "date"})
    recipe = spec.recipe(SCALE, data) | {"steps": 40}
    model = finish(Training(spec, recipe, data, 0, CPU)).model
    word = planted_records((1,))[0].text.split()[0]
    prompt = encoded(corpus, [word]).tokens[:-1].tolist()
    for timestep, (text, value) in enumerate(completed_texts(model, data, prompt, [0, 1])):
        assert text.startswith(word)
        loss = score(model, encoded(corpus, [text], timestep))["loss"][0]
        assert value == pytest.approx(-loss, rel=1e-4)


@pytest.mark.parametrize("adaptation", ["none", "lora", "full"])
def test_only_what_the_adaptation_names_changes_and_only_that_is_stored(
    adaptation, tiny_model, data
):
    training = start(data, source=tiny_model, adaptation=adaptation)
    before = {name: weight.clone() for name, weight in training.model.named_parameters()}
    model = finish(training).model
    changed = {name for name, w in model.named_parameters() if not torch.equal(w, before[name])}
    lora = {"head.bias", *(name for name in before if "lora" in name)}
    assert changed == {"none": set(), "lora": lora, "full": set(before)}[adaptation]
    assert set(model.state_dict()) == changed | {"head.bias"}


@pytest.mark.parametrize("conditioning", ["drlm", "forecast"])
def test_time_is_learnt_around_an_untouched_network(conditioning, tiny_model, corpus, data):
    chosen = {"source": tiny_model, "adaptation": "none", "conditioning": conditioning}
    model = finish(start(data, **chosen)).model
    early, late = (score(model, encoded(corpus, TEXTS, timestep))["loss"] for timestep in (0, 2))
    assert np.abs(early - late).min() > 0
    assert not model.head.bias.any()


@pytest.mark.parametrize("check", conformance.CHECKS)
def test_a_pretrained_model_conforms(check, tiny_model):
    check(Hurried().given({"source": tiny_model, "adaptation": "full"}))


@pytest.mark.parametrize("conditioning", ["date", "drlm", "forecast"])
def test_lora_conforms_with_each_conditioning(conditioning, tiny_model):
    spec = Hurried().given({"source": tiny_model, "conditioning": conditioning})
    assert conformance.quick_problems(spec, {}) == []
    conformance.searches_around_its_recipe(spec)


class Letters(Tokeniser):
    size, end = 129, 128

    def encode(self, word):
        return f"{word} ".encode("ascii")

    def decode(self, tokens):
        return bytes(tokens).decode("ascii")


class Speller(ModelSpec):
    def tokeniser(self, recipe):
        return Letters()


def test_an_own_model_may_bring_a_tokeniser(data):
    assert conformance.quick_problems(Speller(), {}) == []
    assert len(Speller().build(Speller().recipe(SCALE, data), data).embedding) == Letters.size


def test_lengths_are_grouped_at_the_least_cost():
    lengths = np.array([9, 2, 2, 30, 10, 3])
    grouped = [[sorted(lengths[g]) for g in length_groups(lengths, cost)] for cost in (5, 500)]
    assert grouped == [[[30], [9, 10], [2, 2, 3]], [sorted(lengths)]]


def test_a_model_that_would_be_scored_wrongly_is_refused(tmp_path):
    with pytest.raises(InputError, match="output layer is not a linear one"):
        check_snapshot(find_snapshot(write_tiny_model(tmp_path, "bert"), "main"))


def test_a_models_own_code_is_never_run(tmp_path, data):
    source = Path(write_tiny_model(tmp_path))
    (source / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    (source / "config.json").write_text(json.dumps(own))
    with pytest.raises(InputError, match="code of its own"):
        start(data, source=str(source))
    assert not (tmp_path / "ran").exists()


def test_a_folder_whose_files_have_changed_is_refused(tiny_model):
    with pytest.raises(InputError, match="have changed since"):
        locate(f"{tiny_model}@{'0' * 40}")


def test_a_text_longer_than_the_model_can_read_is_refused(tiny_model, corpus, data):
    with pytest.raises(InputError, match="it can read 128"):
        score(start(data, source=tiny_model).model, encoded(corpus, ["a " * 200]))


@pytest.mark.parametrize("conditioning", ["none", "date"])
def test_a_long_test_text_is_found_beforehand_and_the_advice_works(conditioning, tiny_model):
    def dataset(last_text, **options):
        rows = [(r.text, r.year) for r in planted_records((10,) * 6)] + [(last_text, 2005)]
        frame = pd.DataFrame(rows, columns=["text", "year"])
        options = CorpusOptions("planted", subwords=300, **options)
        return load_corpus(options, frame).dataset("prediction")

    def check(data):
        spec.check_text(spec.recipe(SCALE, data), data)

    spec = find_model("pretrained", chosen := {"source": tiny_model, "conditioning": conditioning})
    long = " ".join(f"zq{number}x" for number in range(60))
    with pytest.raises(InputError, match=r"can read 128. Set max_length") as refusal:
        check(dataset(long))
    advised = int(re.search(r"max_length = (\d+)", str(refusal.value))[1])
    check(split := dataset(long, max_length=advised))
    assert advised > 15
    # The check and the network agree to the token on what fits.
    model = start(split, **chosen).model
    room = 128 - len(model.prompt([], 0))
    fits, too_long = (dataset("z" * (room - 1 + more)) for more in (0, 1))
    check(fits)
    score(start(fits, **chosen).model, fits.test)
    with pytest.raises(InputError, match=r"has 129 of the tokens.*longest words"):
        check(too_long)
    with pytest.raises(InputError, match="has 129 of the pretrained"):
        score(start(too_long, **chosen).model, too_long.test)


@pytest.mark.parametrize(
    ("renamed", "message"),
    [
        (lambda key: f"_orig_mod.{key}", r"lacks lm_head.weight, .* It has _orig_mod.lm_head"),
        (lambda key: f"module.{key}", r"lacks lm_head.weight, .* It has module.lm_head"),
        (lambda key: None if "lm_head" in key else key, r"lacks lm_head.weight, which would be"),
    ],
)
def test_a_checkpoint_that_would_leave_weights_random_is_refused(renamed, message, tmp_path):
    file = Path(write_tiny_model(tmp_path, "llama"), "model.safetensors")
    save_file({renamed(k): v for k, v in load_file(file).items() if renamed(k)}, file)
    with pytest.raises(InputError, match=message):
        check_snapshot(find_snapshot(str(tmp_path), "main"))


def test_mamba_takes_adapters_that_all_learn(tmp_path, data):
    source = write_tiny_model(tmp_path, "mamba")
    check_snapshot(find_snapshot(source, "main"), with_lora=True)
    weights = finish(start(data, source=source)).model.state_dict()
    learnt = [bool(weight.any()) for name, weight in weights.items() if "lora_B" in name]
    assert learnt == [True, True]  # B starts at zero


def test_embeddings_for_each_layer_are_refused_before_any_weight_is_read(
    tiny_model, tmp_path, data
):
    source = shutil.copytree(tiny_model, tmp_path / "gemma")
    (source / "config.json").write_text(json.dumps({"model_type": "gemma3n_text"}))
    with pytest.raises(InputError, match="embeddings for each layer"):
        start(data, source=str(source))


def test_an_incomplete_or_moved_folder_is_refused_with_the_cause(tiny_model, tmp_path):
    bare, adapter, moved = (shutil.copytree(tiny_model, tmp_path / name) for name in "abc")
    for file in bare.glob("tokenizer*"):
        file.unlink()
    (adapter / "config.json").rename(adapter / "adapter_config.json")
    causes = {bare: "no tokeniser", adapter: "only an adapter", tmp_path / "d": "no folder"}
    for source, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            find_snapshot(str(source), "main")
    snapshot, elsewhere = find_snapshot(str(moved), "main"), moved.rename(tmp_path / "elsewhere")
    with pytest.raises(InputError, match=r"is gone. If you have moved it"):
        locate(snapshot)
    moved.symlink_to(elsewhere)
    check_snapshot(snapshot)
