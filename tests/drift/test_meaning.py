"""Change of meaning: planted under a counting encoder, and through a tiny real one."""

import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from analysis.drift import drift
from analysis.drift.__main__ import app
from study.bench.meaning import Judged, Remembering, judged_rows
from tests.drift.planting import WORDS

TOPICS = np.reshape(WORDS[:80], (8, 10))


class Neighbours:
    """A use's vector counts the other words of its passage."""

    name = "neighbours"

    def __call__(self, passages, spans):
        vectors = np.zeros((len(spans), 80))
        for vector, (passage, start, end) in zip(vectors, spans, strict=True):
            others = (passages[passage][:start] + passages[passage][end:]).split()
            np.add.at(vector, [WORDS.index(word) for word in others if word in WORDS], 1)
        return vectors


def topical(seed=0, thread=1, texts=1_440):
    """Texts of one topic each. Those of a thread share a year, and lean to a second topic."""
    random = np.random.default_rng(seed)
    leanings = np.repeat(random.integers(8, size=texts // thread), thread)
    words = [
        [*random.choice(TOPICS[random.integers(8)], 7), *random.choice(TOPICS[leaning], 3)]
        for leaning in leanings
    ]
    years = 2000 + np.arange(texts) * 12 // texts
    return pd.DataFrame({"text": list(map(" ".join, words)), "year": years})


def taken_over(frame, year):
    """From a year on, the first topic's first word is used for the second topic instead."""
    moved = frame.text.str.replace(WORDS[0], "").str.replace(TOPICS[1, 0], f"{TOPICS[1, 0]} BAB")
    earlier = frame.text.str.replace(WORDS[0], "BAB")
    return frame.assign(text=earlier.mask(frame.year >= year, moved))


def test_a_word_that_takes_over_other_uses_is_first_and_dated():
    frame = taken_over(topical(), 2005)
    found = drift(frame, meaning=True, encoder=Neighbours())
    first = found["meaning"][0]
    assert (first["word"], first["changed"]) == (WORDS[0], True)
    assert first["earliest"] <= "2005" <= first["latest"] <= "2006"
    assert first["ci_low"] < first["score"] < first["ci_high"]
    assert set(first["after"]["companions"][:3]) <= set(TOPICS[1])
    assert {example["text"] for example in first["after"]["examples"]} <= set(frame.text)
    assert all(WORDS[0].upper() in example["text"] for example in first["after"]["examples"])
    assert sum(record["changed"] for record in found["meaning"]) == 1
    # The words that did not beat the shuffles follow by their evidence, whatever their scores.
    q_values = [record["q"] for record in found["meaning"] if record["q"] > 0.02]
    assert q_values == sorted(q_values)
    assert q_values[0] < q_values[-1]
    assert f"Changed in use: {WORDS[0]}" in found._repr_html_()


@pytest.mark.slow
def test_hidden_threads_change_no_meaning():
    for seed in range(2):
        found = drift(topical(seed, thread=40), meaning=True, encoder=Neighbours())
        assert not any(record["changed"] for record in found["meaning"])


@pytest.mark.slow
def test_where_every_context_drifts_few_words_are_called_changed():
    frame = topical()
    random = np.random.default_rng(0)
    fashion = [" ".join(random.choice(TOPICS[int(year >= 2006)], 4)) for year in frame.year]
    records = drift(
        frame.assign(text=frame.text + " " + fashion), meaning=True, encoder=Neighbours()
    )["meaning"]
    scores = [record["score"] for record in records if record["q"] <= 0.02]
    assert len(scores) > 30
    assert scores == sorted(scores, reverse=True)
    assert sum(record["changed"] for record in records) <= TOPICS.size / 4


def test_the_encoder_reads_neither_boilerplate_nor_typography():
    read = set()

    class Listening(Neighbours):
        def __call__(self, passages, spans):
            read.update(passages)
            return super().__call__(passages, spans)

    frame = topical(texts=240)
    frame["text"] = frame.text.str.replace(" ", " It’s ", n=1)
    heading = "The “World” Briefing, from our own desk: "
    later = frame.text.mask(frame.year >= 2006, heading + frame.text)
    found = drift(frame.assign(text=later), word=WORDS[0], meaning=True, encoder=Listening())
    assert {passage.strip("… ") for passage in read} <= set(frame.text.str.replace("’", "'"))
    assert found["meaning"][0]["after"]["examples"][0]["text"].count("It’s") == 1


def test_the_benchmark_holds_the_scores_against_peoples(tmp_path):
    uses = taken_over(topical(texts=600), 2005).rename(columns={"year": "date"})
    first_words = uses.text.str.split().str[0]
    uses = uses.assign(word=first_words + "_nn", start=0, end=3, text=uses.text.str.strip())
    uses.to_json(tmp_path / "uses.jsonl.gz", orient="records", lines=True)
    gold = {"word": [f"{WORDS[0]}_nn", WORDS[50]], "graded": [0.9, 0.1], "binary": [1, 0]}
    pd.DataFrame(gold).to_json(tmp_path / "gold.jsonl", orient="records", lines=True)
    rows = judged_rows("Made up", Judged.read(tmp_path), Remembering(Neighbours()), 0.6, draws=1)
    assert [row.measured for row in rows] == ["1.00 over 2 words", "1 of 1", "0 of 1", "0 of 1"]


def test_a_named_word_is_scored_however_rare():
    frame = topical(texts=240)
    frame.loc[[0, 239], "text"] += " Seldom"
    frame.loc[5, "text"] += " once"
    found = drift(frame, word="seldom,once,absent", meaning=True, encoder=Neighbours())
    [record] = found["meaning"]
    assert (record["word"], record["uses"], record["changed"]) == ("seldom", 2, False)
    assert (record["earliest"], record["latest"]) == ("2001", "2011")
    assert found["meaning_search"]["unscored"] == ["once", "absent"]
    json.dumps(found, allow_nan=False)


def test_two_periods_cannot_tell():
    frame = taken_over(topical(), 2006)
    found = drift(
        frame.assign(year=2000 + (frame.year >= 2006)), meaning=True, encoder=Neighbours()
    )
    assert (found["meaning"][0]["word"], found["meaning"][0]["changed"]) == (WORDS[0], False)
    assert "Cannot tell whether any word's use changed" in repr(found)


@pytest.fixture(scope="module")
def tiny_bert(tmp_path_factory):
    import torch
    import transformers

    folder = tmp_path_factory.mktemp("bert")
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS[:80], "##s"]
    transformers.BertTokenizer(vocab={p: n for n, p in enumerate(pieces)}).save_pretrained(folder)
    sizes = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 16}
    config = transformers.BertConfig(vocab_size=len(pieces), num_hidden_layers=3, **sizes)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        transformers.BertModel(config).save_pretrained(folder)
    return str(folder)


@pytest.mark.slow
def test_a_vector_is_the_mean_of_a_words_pieces_at_two_thirds_of_the_depth(tiny_bert):
    import transformers

    from analysis.drift.meaning.encoder import HubEncoder

    passages = ["bad bak", "bab bads bal"]
    vectors = HubEncoder(tiny_bert)(passages, np.array([[1, 4, 8], [0, 4, 7]]))
    network = transformers.AutoModel.from_pretrained(tiny_bert)
    tokeniser = transformers.AutoTokenizer.from_pretrained(tiny_bert)
    for vector, passage, pieces in zip(vectors, passages[::-1], ([2, 3], [2]), strict=True):
        output = network(**tokeniser(passage, return_tensors="pt"), output_hidden_states=True)
        assert vector == pytest.approx(
            output.hidden_states[2][0, pieces].mean(0).detach().numpy(), abs=0.05
        )


@pytest.mark.slow
def test_the_command_shows_progress_and_names_a_bad_encoder(tiny_bert, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    topical(texts=600).to_csv("talk.csv")
    result = CliRunner().invoke(app, ["talk.csv", "--meaning", "--encoder", tiny_bert, "--json"])
    assert len(json.loads(result.stdout)["meaning"]) == 50
    assert "Encoding the uses of words: 100%" in result.stderr
    for arguments, message in [
        (["--meaning", "--encoder", str(tmp_path)], "cannot be loaded"),
        (["--encoder", tiny_bert], "goes with --meaning"),
    ]:
        result = CliRunner().invoke(app, ["talk.csv", *arguments])
        assert (result.exit_code, message in result.stderr) == (2, True)
