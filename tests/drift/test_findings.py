"""What was planted is found and dated, and where nothing was, nothing is."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

from analysis.drift import drift
from analysis.drift.counts import Counts, deviance
from analysis.drift.scan import KINDS, Scan
from tests.drift.planting import WORDS, plant, steady, threads

NEWS = Path(__file__).parents[3] / "shared" / "data" / "news" / "news.jsonl.gz"


def windows(found):
    return {r["word"]: (kind, r["from"], r["until"]) for kind in KINDS for r in found[kind]}


def shows_drift(found):
    return bool(found["change_points"] or windows(found) or found["by_label"])


def archive_changes(found):
    changes = {name: m["change"] for name, m in (found["archive"] | found["marks"]).items()}
    return {name: (c["from"], c["until"]) for name, c in changes.items() if c}


@pytest.mark.parametrize("year", [2001, 2004, 2011])
def test_one_change_is_dated_exactly(year):
    found = drift(plant(steady(year), "newcomer", year, 2011))
    assert found["change_points"] == [str(year)]
    assert found["changes"][0]["more"][0] == "newcomer"
    assert windows(found)["newcomer"] == ("rising", str(year), "2011")


def test_a_rise_a_fall_and_a_peak():
    frame = plant(plant(steady(), "newcomer", 2009, 2011), "relic", 2000, 2002)
    frame = plant(frame, "craze", 2005, 2006)
    found = drift(frame)
    assert found["change_points"] == ["2003", "2005", "2007", "2009"]
    assert {word: window for word, window in windows(found).items() if " " not in word} == {
        "newcomer": ("rising", "2009", "2011"),
        "relic": ("falling", "2000", "2002"),
        "craze": ("peaking", "2005", "2006"),
    }
    record = found["peaking"][0]
    assert record["counts"] == frame.text.str.count("craze").groupby(frame.year).sum().tolist()
    words = frame.text[frame.year.between(2005, 2006)].str.split().str.len().sum()
    assert record["per_million_inside"] == round(1e6 * record["count"] / words, 1)
    assert len(record["examples"]) == 2
    for example in record["examples"]:
        assert "craze" in example["text"]
        assert example["text"] in set(frame.text[frame.year == int(example["period"])])


def test_more_periods_than_the_scan_has_bins():
    frame = plant(steady(texts=20, years=150), "craze", 2071, 2074, share=0.8)
    found = drift(frame.assign(year=frame.year - 200), period="year")
    assert found["change_points"] == ["1871", "1875"]
    assert windows(found)["craze"] == ("peaking", "1871", "1874")
    assert (found["distances"]["periods_each"], len(found["distances"]["excess"])) == (3, 50)


def test_an_empty_period_keeps_the_dates_right():
    frame = plant(steady(), "newcomer", 2007, 2011)
    assert drift(frame[~frame.year.isin([2002, 2003])])["change_points"] == ["2007"]


def test_a_new_phrase_of_old_words():
    first, second = WORDS[40:42]
    frame = plant(steady(), f"{first} {second}", 2006, 2011)
    frame = plant(frame, f"{second} {first}", 2000, 2005)
    found = windows(drift(frame))
    assert found[f"{first} {second}"] == ("rising", "2006", "2011")
    assert not {first, second} & set(found)


def test_a_word_that_moves_between_labels():
    frame = steady()
    frame = plant(frame, "migrant", 2000, 2005, among=frame.label == "red")
    found = drift(plant(frame, "migrant", 2006, 2011, among=frame.label == "green"))
    assert "migrant" not in windows(found)
    assert windows(found["by_label"]["red"])["migrant"] == ("falling", "2000", "2005")
    assert windows(found["by_label"]["green"])["migrant"] == ("rising", "2006", "2011")


def test_shuffled_dates_seldom_show_drift():
    frame = plant(steady(texts=50, years=8), "newcomer", 2004, 2007)
    assert shows_drift(drift(frame))
    assert sum(shows_drift(drift(frame, shuffle_dates=True, seed=s)) for s in range(31)) <= 2


def test_a_thread_counts_once():
    assert sum(shows_drift(drift(threads(s), cluster_column="thread")) for s in range(8)) <= 1
    assert all(shows_drift(drift(threads(s), cluster_column="none")) for s in range(4))


def test_copies_are_no_drift():
    found = drift(pd.concat([steady(texts=30)] * 5))
    assert not shows_drift(found)
    assert "Dropped 1,440 rows" in found["notes"][-1]


def test_distances_are_those_of_the_planted_distributions():
    texts = [text * n for n in range(1, 9) for text in ("a a ", "a b ", "c c ")]
    frame = pd.DataFrame({"text": texts, "year": [2000, 2001, 2002] * 8})
    half = stats.entropy([0.75, 0.25], base=2) - 0.5
    expected = np.array([[0, half, 1], [half, 0, 1], [1, 1, 0]])
    assert np.array(drift(frame)["distances"]["divergence"]) == pytest.approx(expected, abs=1e-5)


def test_a_small_period_is_no_further_from_the_others():
    frame = steady(texts=400, years=4)
    frame = frame[(frame.year != 2001) | (frame.index % 5 == 0)]
    distances = drift(frame)["distances"]
    assert distances["words_each"] == sum(map(len, frame.text[frame.year == 2001].str.split()))
    chance = np.array(distances["baseline"])[np.triu_indices(4, 1)]
    assert np.abs(distances["excess"]).max() < 0.2 * chance.min()


def edited(frame, change, first, last):
    chosen = frame.year.between(first, last) & (frame.index % 3 == 0)
    return frame.assign(text=frame.text.mask(chosen, change(frame.text)))


@pytest.mark.parametrize(
    ("change", "measure"),
    [
        (lambda text: text + " " + text[::-1].to_numpy(), "length"),
        (lambda text: text.str.replace(" ", " , ", n=1), "punctuation"),
        (lambda text: text.str.replace(" ", " ; ", n=1), ";"),
        (lambda text: "Briefing: " + text, "boilerplate"),
        (lambda text: text + " - Wire", "boilerplate"),
        (lambda text: text + " click to subscribe", "boilerplate"),
        (lambda text: text.shift(1), "duplicates"),
    ],
)
def test_a_change_of_the_archive_is_dated(change, measure):
    assert archive_changes(drift(edited(steady(), change, 2003, 2007)))[measure] == ("2003", "2007")


def test_a_long_text_stays_whole():
    found = drift(pd.DataFrame({"text": ["word " * 12_000, "word"], "year": [2000, 2001]}))
    assert (found["texts"], found["archive"]["length"]["values"]) == (2, [12_000, 1])


def test_volume_alone_is_no_drift():
    frame = steady()
    assert not archive_changes(drift(frame))
    found = drift(frame[(frame.year >= 2008) | (frame.index % 100 < 30)])
    assert archive_changes(found) == {"volume": ("2008", "2011")}
    assert not shows_drift(found)


def test_boilerplate_is_named_and_ranks_below_language():
    frame = plant(steady(), "newcomer", 2006, 2011, share=0.1)
    found = drift(edited(frame, lambda text: "Briefing: " + text, 2006, 2011))
    assert found["boilerplate"] == [{"text": "briefing:", "place": "opening", "count": 200}]
    flags = {record["word"]: record["boilerplate"] for record in found["rising"]}
    assert (next(iter(flags)), flags["newcomer"], flags["briefing"]) == ("newcomer", False, True)


def test_the_deviance_is_scipys_g_statistic():
    expected = stats.power_divergence([30, 20], [10, 40], lambda_="log-likelihood").statistic
    assert deviance(np.array([30.0]), np.array([50.0]), np.array([0.2])) == pytest.approx(expected)


def test_q_values_are_benjamini_and_hochbergs():
    random = np.random.default_rng(0)
    observed = random.normal(size=200) + 3 * (np.arange(200) < 40)
    found = Scan(observed, random.normal(size=(2_000, 200))).false_discovery_rates()
    assert found == pytest.approx(stats.false_discovery_control(stats.norm.sf(observed)), abs=0.01)


def test_a_shuffle_moves_whole_clusters():
    clusters, periods = np.repeat(np.arange(6), 2), np.repeat([0, 1], 6)
    matrix = sparse.csr_array(np.eye(6)[clusters])  # each cluster has a word of its own
    counts = Counts.of_texts(matrix, np.ones(12), periods, clusters)
    for totals, _ in counts.shuffles(np.random.default_rng(0)):
        assert Counter(totals.ravel().tolist()) == {0: 6, 2: 6}


@pytest.mark.skipif(not NEWS.exists(), reason="needs the news headlines")
def test_real_news():
    found = drift(NEWS, label_column="none")
    assert {"iraq", "obama", "coronavirus"} <= {r["word"] for k in KINDS for r in found[k][:9]}
    assert not {",", "with", "the", "of the"} & set(windows(found))
    assert archive_changes(found)[";"] == ("1997", "2006")
