"""The pretrained encoder as a classifier, frozen and fine-tuned."""

import shutil
from dataclasses import replace
from unittest.mock import Mock, patch

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from analysis.results import Results
from analysis.sections import classification, pretraining
from analysis.sections.common.names import description
from analysis.sections.methods import methods
from corpora.errors import InputError
from models.estimators.encoder import Encoder
from models.estimators.registry import find_classifier
from models.pretrained import encoding
from models.pretrained.encoding import TextEncoder
from study.define import estimate
from study.define.configuration import Resources
from study.execution import supplies
from study.execution.preflight import measure_runs_per_gpu
from study.execution.resources import Pool
from study.plan.schedule import seconds_left
from study.plan.stages import Planner
from study.runs.rerun import compare, run_again
from study.store.ids import RunId, SearchId
from tests.planted import TOPICS, planted_records
from tests.pretend_cuda import pretend_cuda
from tests.pretrained import write_tiny_encoder, write_tiny_model
from tests.studies import drafted, run_here, write_corpus

pytestmark = pytest.mark.slow

transformers = pytest.importorskip("transformers")

ALONE = {"models": "ngram", "settings": "prediction", "budget": "quick", "trials": 2, "seeds": 2}
# A random network has everything to learn, which the usual rate is too low for.
HURRIED = {"adaptation": "full", "learning_rate": 0.003, "epochs": 1, "fewest_steps": 150}
# These have no copies, and most of their topic words are their label's.
RECORDS = [
    record
    for record in {r.text: r for r in planted_records((200,) * 8, drift=False)}.values()
    if 4 * record.text.count(record.label) > len(record.text.split())
]
TEXTS, LABELS = [r.text for r in RECORDS], np.array([r.label for r in RECORDS])


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return write_tiny_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("corpus") / "c.csv", RECORDS)


def made(source, **chosen):
    """A specification and its recipe, in float32 so that results can be compared closely."""
    spec = find_classifier("encoder", {"source": source, "mixed_precision": False} | chosen)
    return spec, spec.recipe() | chosen


@pytest.fixture(scope="module")
def study(source, corpus, tmp_path_factory):
    recipes = {
        "encoder": {"source": source, "cutoff": "1999"},
        "tuned": {"base": "encoder", "source": source, **HURRIED, "mixed_precision": False},
        "tfidf": {"learning_rate": 1e6},  # so that it learns little, and loses
    }
    given = ALONE | {"settings": ["prediction", "modeling"], "classifiers": list(recipes)[:2]}
    return run_here(corpus, tmp_path_factory.mktemp("study") / "s", recipe=recipes, **given)


@pytest.mark.parametrize("architecture", ["bert", "roberta"])
def test_vectors_are_those_of_plain_transformers_on_one_text_at_a_time(architecture, tmp_path):
    spec, recipe = made(folder := write_tiny_encoder(tmp_path, architecture))
    tokeniser = transformers.AutoTokenizer.from_pretrained(folder)
    network = transformers.AutoModel.from_pretrained(folder)
    texts = [*TEXTS[:20], "", " ".join(TEXTS)]
    with patch.object(encoding, "BATCH_TOKENS", 64):
        vectors = spec.embed(recipe, texts, "cpu")
    for text, vector in zip(texts, vectors, strict=True):
        ids = torch.tensor([tokeniser.encode(text)[:32]])
        mean = network(ids).last_hidden_state[0].mean(dim=0).detach()
        assert vector == pytest.approx((mean / mean.norm()).numpy(), abs=1e-5)


def test_a_text_is_cut_where_asked_and_cannot_spell_a_special_token(source):
    encoder = TextEncoder(made(source, tokens_per_text=9)[1], "cpu")
    long, padding = encoder.tokenise(["the " * 99, "[PAD]"])
    assert len(long) == 9
    assert encoder.tokeniser.pad_token_id not in padding


def test_texts_are_embedded_once_for_all_settings_and_only_fine_tuning_has_seeds(study):
    assert [run.id for run in study.runs if run.id.stage == "embedding"] == [
        RunId("embedding", "prediction", "encoder")
    ]
    assert len({run.record["params"]["c"] for run in study.trials("modeling", "encoder")}) == 2
    frozen, tuned = (study.results("finals", "prediction", m) for m in ("encoder", "tuned"))
    assert [run.id.seed for run in frozen + tuned] == [None, 0, 1]
    assert not tuned[0].table("predictions").equals(tuned[1].table("predictions"))
    assert set(compare(tuned[1], run_again(study, tuned[1])).values()) == {"identical"}


def test_both_learn_but_a_win_counts_only_after_the_cut_off(study):
    results = Results(study, "lstm")
    for setting in ("prediction", "modeling"):
        levels = results.levels[setting, "top1"]
        assert min(levels["encoder"].mean, levels["tuned"].mean) > levels["majority"].mean + 0.2
    [(_, verdicts), _] = classification.RIVALS.findings(results)
    better, withheld = verdicts
    assert better.startswith("Encoder (")
    assert better.endswith("is better than TF-IDF.")
    assert "tuned wins only on text that it may have seen" in withheld
    [warning] = pretraining.SECTION.warnings(results)
    assert warning.startswith("tuned may have seen test text")
    assert "[recipe.tuned]" in warning


def test_the_report_says_what_they_are(study, source):
    results, entry = Results(study, "lstm"), study.definition.pretraining("encoder")
    assert description(results, "encoder").startswith(f"the pretrained encoder {source}, frozen")
    assert "fine-tuned on the labels with AdamW, with learning_rate" in description(
        results, "tuned"
    )
    assert len(entry.revision) == 40
    assert f"Encoder was {source} (revision {entry.revision}), frozen" in methods(results)
    assert "(cut-off: 1999-12-31) precedes all test text" in methods(results)


def test_a_staleness_study_embeds_once(source, tmp_path):
    records = [replace(r, year=2000 + n % 12) for n, r in enumerate(RECORDS)]
    given = ALONE | {
        "settings": "staleness",
        "trials": 0,
        "recipe": {"encoder": {"source": source}},
    }
    with patch.object(TextEncoder, "embed", autospec=True, side_effect=TextEncoder.embed) as embed:
        corpus = write_corpus(tmp_path / "c.csv", records)
        study = run_here(corpus, tmp_path / "s", classifiers="encoder", **given)
    assert embed.call_count == 1
    assert len(study.results("cutoffs", "staleness", "encoder")) > 2
    assert study.results("labelling", "staleness", "encoder")


@pytest.mark.parametrize(
    "chosen", [{"c": 1.0}, HURRIED | {"fewest_steps": 120}], ids=["frozen", "fine-tuned"]
)
def test_it_learns_several_labels_a_text(source, chosen):
    spec, recipe = made(source, **chosen)
    targets = np.array([[topic in text for topic in TOPICS[2:4]] for text in TEXTS], np.int8)
    inputs = spec.embed(recipe, TEXTS, "cpu") if spec.embeds else TEXTS
    fitted = spec.build(recipe, True, 0, "cpu").fit(inputs[:300], targets[:300])
    guessed = np.mean(targets[300:] == np.round(targets.mean(axis=0)))
    assert np.mean(fitted.predict(inputs[300:]) == targets[300:]) > guessed + 0.1


def test_a_fine_tuned_one_opens_in_plain_transformers_and_can_be_tuned_again(source, tmp_path):
    spec, recipe = made(source, **HURRIED)
    fitted = spec.build(recipe, False, 0, "cpu").fit(TEXTS, LABELS)
    fitted.encoder.network.save_pretrained(tmp_path)
    fitted.encoder.tokeniser.save_pretrained(tmp_path)
    texts = [*TEXTS[:20], " ".join(TEXTS)]
    plain = transformers.pipeline("text-classification", str(tmp_path), truncation=True)
    assert [answer["label"] for answer in plain(texts)] == fitted.predict(texts).tolist()

    spec, recipe = made(str(tmp_path), **HURRIED | {"fewest_steps": 1})
    again = spec.build(recipe, False, 0, "cpu").fit(TEXTS[:4], np.array(["a", "b"] * 2))
    assert again.decision_function(texts).shape == (21, 2)


def test_a_step_in_several_batches_learns_what_one_batch_would(source, tmp_path):
    shutil.copytree(source, tmp_path, dirs_exist_ok=True)
    still = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    transformers.AutoConfig.from_pretrained(source, **still).save_pretrained(tmp_path)
    spec, recipe = made(str(tmp_path), **HURRIED | {"fewest_steps": 4})

    def logits():
        return spec.build(recipe, False, 0, "cpu").fit(TEXTS[:64], LABELS[:64])

    with patch.object(encoding, "BATCH_TOKENS", 60):
        parted = logits().decision_function(TEXTS[:9])
    assert parted == pytest.approx(logits().decision_function(TEXTS[:9]), abs=1e-3)


def test_fine_tuning_that_diverges_says_so(source):
    spec, recipe = made(source, **HURRIED | {"learning_rate": 1e30, "fewest_steps": 4})
    with pytest.raises(FloatingPointError, match="lower its learning_rate"):
        spec.build(recipe, False, 0, "cpu").fit(TEXTS[:9], LABELS[:9]).predict(TEXTS[:9])


def test_both_keep_their_tensors_on_a_gpu(source):
    frozen, tuned = made(source), made(source, **HURRIED | {"fewest_steps": 2})
    expected = frozen[0].embed(frozen[1], TEXTS[:9], "cpu")
    with pretend_cuda():
        assert frozen[0].embed(frozen[1], TEXTS[:9], "cuda") == pytest.approx(expected, abs=1e-5)
        fitted = tuned[0].build(tuned[1], False, 0, "cuda").fit(TEXTS[:9], LABELS[:9])
        assert fitted.encoder.network.device.type == "cuda"
        assert set(fitted.predict(TEXTS[:9])) <= set(TOPICS)


@pytest.fixture(scope="module")
def draft(source, corpus):
    recipes = {"encoder": {"source": source}, "tuned": {"base": "encoder", "source": source}}
    recipes["tuned"] |= {"adaptation": "full"}
    return drafted(corpus, corpus.parent / "s", classifiers=list(recipes), recipe=recipes, **ALONE)


def test_embedding_and_fine_tuning_get_a_large_share_of_the_hardware(draft):
    node = {"Alive": True, "Resources": {"CPU": 16, "memory": 2**36}}
    with patch("ray.nodes", return_value=[node]):
        pool = Pool(Resources(gpus_per_run=0), draft, 16, {})
    runs = [("embedding", "encoder"), ("finals", "encoder"), ("finals", "tuned")]
    shares = [pool.share(RunId(stage, "prediction", model), 1) for stage, model in runs]
    assert [share["cpus"] for share in shares] == [4, 1, 4]
    with (
        pretend_cuda(total_memory=16 * 2**30),
        patch.object(Encoder, "network_bytes", return_value=5 * 2**30),
    ):
        assert measure_runs_per_gpu(draft.definition, {}) == 2


def test_the_estimate_counts_a_frozen_encoders_embedding_once(draft):
    searches = [SearchId("prediction", name) for name in ("encoder", "tuned")]
    timed = estimate.time_searches(draft, searches, estimate.Workers(1, 1, torch.device("cpu")), 1)
    embedding = RunId("embedding", "prediction", "encoder")
    assert set(timed) == {*searches, embedding}
    assert all(timed.values())
    plan = Planner(draft.definition, True).plan()
    without = estimate.plan_seconds(draft.definition, draft.corpus, plan, {}, 1)
    seconds = estimate.plan_seconds(draft.definition, draft.corpus, plan, {embedding: 1000}, 1)
    assert seconds - without == pytest.approx(1000)
    assert estimate.may_take_days(draft, plan)


def test_no_time_left_is_given_before_the_texts_are_embedded(study):
    others = [run for run in study.runs if run.id.model != "encoder"]
    missing = {run_id: needs for run_id, needs in study.plan.items() if run_id.model == "encoder"}
    assert seconds_left(study, missing, {}, 1) > 0
    assert seconds_left(Mock(runs=others, definition=study.definition), missing, {}, 1) is None


def wrapped(folder):
    weights = load_file(file := f"{write_tiny_encoder(folder)}/model.safetensors")
    save_file({f"module.{key}": weight for key, weight in weights.items()}, file)


def with_a_decoder(folder):
    write_tiny_encoder(folder)
    transformers.T5Config().save_pretrained(folder)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (wrapped, "lacks embeddings.LayerNorm.bias, .* It has module.bert"),
        (write_tiny_model, "as a text encoder: its tokeniser cannot pad"),
        (with_a_decoder, "as a text encoder: it has a decoder too"),
        (lambda folder: None, "There is no folder"),
    ],
)
def test_what_is_no_whole_encoder_is_refused_before_the_study(write, message, corpus, tmp_path):
    write(folder := tmp_path / "model")
    given = ALONE | {"classifiers": "encoder", "recipe": {"encoder": {"source": str(folder)}}}
    with pytest.raises(InputError, match=message):
        supplies.fetch(drafted(corpus, tmp_path / "s", **given))


@pytest.mark.parametrize(
    ("recipe", "space", "message"),
    [
        ({"adaptation": "lora"}, {}, "adaptation must be one of none, full"),
        ({"learning_rate": 0.1}, {}, "recipe.encoder.*learning_rate"),
        ({"adaptation": "Full", "epochs": 0}, {}, "epochs must be a whole number"),
        ({}, {"tokens_per_text": [64, 512]}, "tokens_per_text cannot be searched"),
        ({}, {"adaptation": ["none", "full"]}, "adaptation cannot be searched"),
    ],
)
def test_a_setting_that_could_have_no_effect_is_refused(recipe, space, message, source, corpus):
    tables = {"recipe": {"encoder": {"source": source, **recipe}}, "space": {"encoder": space}}
    with pytest.raises(InputError, match=message):
        drafted(corpus, corpus.parent / "s", classifiers="encoder", **tables, **ALONE)
