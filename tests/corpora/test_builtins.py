import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

from corpora.builtin.authors import S2
from corpora.builtin.downloads import blob_id
from corpora.builtin.sotu import sentences
from corpora.copies import COPIES
from corpora.dataset import END, SPLITS, Dataset, Documents
from corpora.errors import InputError
from corpora.text.encoding import encode_texts
from models.scoring import score
from tests.corpora import mirror
from tests.corpora.helpers import load, records, strings, texts, write_csv, write_jsonl
from tests.models import building

SHARED = Path(__file__).parents[3] / "shared" / "data"
needs_real_data = pytest.mark.skipif(not SHARED.is_dir(), reason="no real corpora here")


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A served folder with a made-up S2."""
    with mirror.serve(mirror.write_s2(tmp_path / "site")) as address:
        monkeypatch.setenv("DRIFTSTUDY_MIRROR", address)
        yield tmp_path / "site"


@pytest.fixture
def trusted(site, monkeypatch):
    monkeypatch.setenv("DRIFTSTUDY_TRUST_MIRROR", "1")
    return site


@pytest.fixture
def published(site, monkeypatch):
    """The served files count as the published ones."""
    for name in S2.blob_ids:
        monkeypatch.setitem(S2.blob_ids, name, blob_id((site / name).read_bytes()))
    return site


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_blob_ids_are_gits(tmp_path):
    path = mirror.write_s2(tmp_path) / "corpus.json"
    assert (
        blob_id(path.read_bytes())
        == subprocess.check_output(["git", "hash-object", path], text=True).strip()
    )


@pytest.mark.parametrize(("setting", "prefix"), [("prediction", "pred"), ("modeling", "model")])
def test_the_split_lists_are_honoured(trusted, setting, prefix):
    rows = mirror.made_up_records()
    data = load("s2").dataset(setting)
    for split, part in zip(SPLITS, ("train", "val", "test"), strict=True):
        listed = (trusted / f"{prefix}_{part}.txt").read_text().split()
        assert [rows[i]["id"] for i in getattr(data, split).ids] == listed
    assert data.train_timesteps == (4 if setting == "prediction" else 8)
    assert "N" in data.vocabulary


def test_other_contents_are_never_called_original(trusted, monkeypatch):
    found = load("s2").describe()
    assert not found["original_source"]
    assert found["source"].startswith("http://127.0.0.1")
    assert "not their original" in found["source"]
    assert "no labels" in found["no_labels_reason"]
    assert found["timeline"][0]["label"] == "1985"
    monkeypatch.delenv("DRIFTSTUDY_TRUST_MIRROR")
    with pytest.raises(InputError, match=r"not the published file.*DRIFTSTUDY_TRUST_MIRROR=1"):
        load("s2")


def test_a_checked_download_is_original_and_then_needs_no_network(published, monkeypatch, offline):
    assert load("s2").describe()["original_source"]
    monkeypatch.setenv("DRIFTSTUDY_MIRROR", offline)
    assert load("s2").describe()["original_source"]


def test_a_wrong_download_is_not_kept(published, tmp_path):
    (published / "pred_val.txt").write_text("changed\n")
    with pytest.raises(InputError, match=r"pred_val\.txt is not the published file"):
        load("s2")
    kept = sorted(path.name for path in (tmp_path / "cache" / "s2").iterdir())
    assert kept == ["corpus.json", "pred_train.txt"]


def test_a_damaged_cache_is_named(published, tmp_path):
    load("s2")
    (tmp_path / "cache" / "s2" / "corpus.json").write_text("[]")
    with pytest.raises(InputError, match=r"corpus\.json is not the published file.*Delete"):
        load("s2")


@pytest.mark.parametrize("name", ["s2", "nyt", "reddit"])
def test_offline_says_what_to_do(offline, tmp_path, name):
    with pytest.raises(InputError) as error:
        load(name)
    for part in (offline, str(tmp_path / "cache"), "--corpus sotu"):
        assert part in str(error.value)


def test_a_file_that_the_mirror_lacks(trusted):
    with pytest.raises(InputError, match=r"nyt\.tar\.gz \(HTTP status 404\)"):
        load("nyt")


def test_overlapping_lists_never_put_a_document_in_two_splits(tmp_path):
    folder = mirror.write_s2(tmp_path / "s2")
    both = (folder / "pred_val.txt").read_text() + (folder / "pred_test.txt").read_text()
    (folder / "pred_test.txt").write_text(both)
    data = load("s2", data=str(folder)).dataset("prediction")
    assert (set(data.valid.timesteps), set(data.test.timesteps)) == ({4}, {5, 6, 7})


def test_a_new_cut_replaces_the_lists_and_a_label_file_joins(trusted, tmp_path):
    rows = [{"id": r["id"], "label": r["text"].split()[-1]} for r in mirror.made_up_records()]
    labels = write_csv(tmp_path / "labels.csv", rows)
    data = load("s2", train_until="1987", label_file=str(labels)).dataset("prediction")
    assert (data.train_timesteps, len(data.train)) == (3, 180)
    assert data.label_names == tuple(sorted(mirror.TASKS))


def test_the_nyt_archive_gives_each_headline_once(trusted):
    mirror.write_nyt(trusted)
    corpus = load("nyt")
    assert texts(corpus) == [record["text"] for record in mirror.made_up_records()]
    found = corpus.describe()
    assert (found["timeline"][7]["label"], found["dropped"]) == ("1997", {"repeated id": 960})


def test_nyt_headlines_are_tokenised_like_new_text(trusted):
    raw = ["Plan, Plan; plan", "Its 3rd in 1984"]
    mirror.write_nyt(trusted, lambda text: [*raw, text])
    corpus = load("nyt")
    assert all(text.startswith("plan , plan ; plan its N in N ") for text in texts(corpus))
    data = corpus.dataset("modeling")
    new = encode_texts([" ".join(raw)], 0, data.vocabulary, corpus.describe([]))
    assert new.tokens[:-1].tolist() == data.train.tokens[:9].tolist()


def test_other_files_than_reddits_are_refused(site):
    mirror.write_reddit(site)
    with pytest.raises(InputError, match=r"AmericanPolitics\.csv is not the published file"):
        load("reddit")


def test_reddit_top_posts(trusted):
    mirror.write_reddit(trusted)
    found = load("reddit").describe()
    assert (found["timesteps"], found["timeline"][0]["label"]) == ([60] * 8, "2010Q1")
    assert (len(found["labels"]), "MachineLearning" in found["labels"]) == (80, True)


def test_providers_records_are_kept_to_the_papers_years(tmp_path):
    papers = [{"title": "A b", "year": y, "entities": ["X", "Y"]} for y in (1984, 1985, None)]
    s2 = load("s2", data=str(write_jsonl(tmp_path / "s2-corpus-00", papers)))
    assert s2.describe([])["dropped"] == {"no date": 1, "outside 1985-2017": 1}
    assert strings(s2.labels) == [["X", "Y"]]

    article = {
        "abstract": "no",
        "keywords": [{"value": "no"}],
        "pub_date": "1999-01-01T05:00:00+0000",
    }
    docs = [article | {"headline": {"main": f"Yes {s}"}, "section_name": s} for s in "AB"]
    (tmp_path / "nyt.json").write_text(json.dumps({"copyright": "", "response": {"docs": docs}}))
    nyt = load("nyt", data=str(tmp_path / "nyt.json"))
    assert (texts(nyt), nyt.labels.names) == (["yes a", "yes b"], ["A", "B"])

    posts = [{"title": f"Hi {s}", "created_utc": "1364774399", "subreddit": s} for s in "ab"]
    reddit = load("reddit", data=str(write_jsonl(tmp_path / "RS_2013-03", posts)))
    assert (reddit.timeline.label(0), reddit.labels.names) == ("2013Q1", ["a", "b"])


def test_the_plain_form_brings_its_own_years(tmp_path):
    path = write_jsonl(tmp_path / "plain.jsonl", records([3] * 25))
    assert load("nyt", data=str(path)).describe()["timeline"][-1]["label"] == "2024"


def test_s2_keeps_the_keywords_commonest_in_training(tmp_path):
    rows = [
        row | {"labels": [f"old {k}" for k in range(400)] if n < 10 else [f"new {n // 20}"]}
        for n, row in enumerate(records([5, 5, 50, 50]))
    ]
    names = load("s2", data=str(write_jsonl(tmp_path / "a.jsonl", rows))).labels.names
    assert (len(names), {name[:3] for name in names}) == (400, {"old"})


def test_sentences():
    text = (
        'The President. Mr. Speaker, the U.S. Navy is "ready." [Applause] Is it? Yes.\n\n* * *\nGo'
    )
    expected = ['Mr. Speaker, the U.S. Navy is "ready."', "Is it?", "Yes.", "Go"]
    assert sentences(text) == expected


@pytest.mark.slow
def test_sotu():
    corpus = load("sotu", max_tokens=100_000)
    found, data = corpus.describe(), corpus.dataset("modeling")
    assert (found["period"], found["timeline"][0]["label"]) == ("decade", "1790s")
    assert {"Whig", "Republican"} <= set(found["labels"])
    assert "American Presidency Project" in found["credit"]
    assert corpus.words.rows.lengths.max() <= 64
    assert len(set(corpus.clusters)) > 230
    assert not np.isin(data.test.clusters, data.train.clusters).any()
    assert len(set(data.train.timesteps)) == len(set(data.test.timesteps)) == data.timesteps


@needs_real_data
def test_real_exports():
    reddit = load("reddit", data=str(SHARED / "raw" / "reddit-top")).describe()
    assert (reddit["documents"] + reddit["dropped"][COPIES], reddit["labels"]) == (
        180,
        ["business", "Economics", "programming"],
    )
    news = load(SHARED / "raw" / "nyt-archive" / "headlines.csv").describe([])
    assert news["timesteps"][::10] == [60, 60, 60]
    assert "Suspensions, Dismissals and Resignations" in news["labels"]


@needs_real_data
def test_real_paper_titles():
    found = load("s2", data=str(SHARED / "papers" / "papers.jsonl.gz")).describe([])
    assert found["documents"] + found["dropped"][COPIES] == 59_921
    assert found["dropped"][COPIES] < 0.01 * 59_921
    assert (len(found["labels"]), found["multi_label"]) == (39, True)


def test_a_cache_that_cannot_be_written_does_not_stop_a_download(published, tmp_path):
    (tmp_path / "cache").write_text("a file is in the way, which stops even the superuser")
    assert load("s2").describe([])["original_source"]


@pytest.mark.parametrize("ending", ["", " <eos>"])
def test_s2_scores_an_end_token_only_if_its_titles_hold_one(tmp_path, ending):
    rows = [row | {"text": row["text"] + ending} for row in mirror.made_up_records()]
    corpus = load("s2", data=str(mirror.write_s2(tmp_path / "s2", rows)))
    data = Dataset.from_plain(*corpus.dataset("modeling").to_plain())
    assert data.scores_ends == corpus.describe([])["scores_ends"] == bool(ending)

    model, title = building.scrambled("lstm", data), data.test.take([0])
    chances = model.next_words(torch.tensor(title.tokens[None, :1]), [0])[0][0].exp()
    found = score(model, title)
    assert found["tokens"] == title.lengths - (1 if ending else 2)
    if not ending:
        two_words = Documents.from_lists([title.tokens[:2].tolist()], [0])
        expected = -torch.log(chances[title.tokens[1]] / (1 - chances[END]))
        assert score(model, two_words)["loss"][0] == pytest.approx(float(expected), rel=1e-4)
