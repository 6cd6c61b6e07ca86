"""What was planted is found and dated, and where nothing was, nothing is."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from analysis.drift import drift
from analysis.drift.counts import Contrast, Counts, deviance
from analysis.drift.scan import KINDS, false_discovery_rates
from tests.drift.planting import WORDS, plant, steady, with_days

NEWS = Path(__file__).parents[3] / "shared" / "data" / "news" / "news.jsonl.gz"


def windows(found):
    return {r["word"]: (kind, r["from"], r["until"]) for kind in KINDS for r in found[kind]}


def shows_drift(found):
    return bool(found["change_points"] or windows(found) or found["by_label"])


def archive_changes(found):
    changes = {name: m["change"] for name, m in (found["archive"] | found["marks"]).items()}
    return {name: (c["from"], c["until"]) for name, c in changes.items() if c}


@pytest.mark.parametrize("year", [2001, 2004, 2010])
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


def test_shuffled_dates_show_no_drift():
    frame = plant(steady(texts=50, years=8), "newcomer", 2004, 2007)
    assert shows_drift(drift(frame))
    assert sum(shows_drift(drift(frame, shuffle_dates=True, seed=s)) for s in range(6)) <= 1


def test_a_word_of_one_period_is_a_burst_unless_finer_dates_show_that_it_lasts():
    frame = plant(steady(), "newcomer", 2011, 2011)
    found = drift(frame)
    assert not shows_drift(found)
    assert found["bursts"] == [{"word": "newcomer", "period": "2011"}]
    found = drift(with_days(frame))
    assert (found["change_points"], found["bursts"]) == (["2011"], [])


@pytest.mark.parametrize("helped_by", [None, "days", "threads"])
def test_few_periods_need_finer_dates_or_named_threads(helped_by):
    frame = steady(texts=600, years=2)
    for word in ("one", "two", "three"):
        frame = plant(frame, word, 2001, 2001, share=0.2)
    if helped_by == "days":
        frame = with_days(frame)
    elif helped_by == "threads":
        frame = frame.assign(thread_id=frame.index // 4)
    found = drift(frame, period="year")
    assert found["change_points"] == (["2001"] if helped_by else [])
    assert ("Cannot tell" in repr(found)) == (not helped_by)
    assert set((found["cannot_tell"] or found["changes"][0])["more"][:3]) == {"one", "two", "three"}


def test_a_change_in_all_words_is_dated_though_no_word_doubles():
    frame = steady(texts=300)
    swapped = frame.text.str.translate(str.maketrans("aeiou", "eioua"))
    found = drift(
        frame.assign(text=frame.text.mask((frame.year >= 2005) & (frame.index % 8 == 0), swapped))
    )
    assert found["change_points"] == ["2005"]


def test_one_odd_text_is_no_era():
    frame = steady(texts=150, years=16)
    later = frame.text.str.translate(str.maketrans("aeiou", "eioua"))
    frame["text"] = frame.text.mask((frame.year >= 2008) & (frame.index % 4 == 0), later)
    frame = plant(frame, "oddity", 2000, 2000, share=1)
    found = drift(frame.groupby("year").text.agg(" ".join).reset_index())
    assert found["change_points"] == ["2008"]
    assert "oddity" not in windows(found)


@pytest.mark.parametrize("years", [2, 3])
def test_a_december_word_is_seasonal(years):
    frame = with_days(steady(texts=900, years=years))
    found = drift(
        plant(frame, "tinsel", 2000, 2009, among=frame.date.dt.month == 12), period="month"
    )
    assert not shows_drift(found)
    assert [(r["word"], r["from"], r["until"]) for r in found["seasonal"]] == [
        ("tinsel", "December", "December")
    ]
    assert "tinsel (each December)" in repr(found)


def test_a_vocabulary_of_twelve_words_gives_no_false_ones():
    for seed in range(4):
        words = np.random.default_rng(seed).choice(WORDS[:12], (600, 40))
        frame = steady(texts=50).assign(text=list(map(" ".join, words)))
        assert list(windows(drift(plant(frame, "newcomer", 2006, 2011, share=0.8)))) == ["newcomer"]


def test_a_phrase_absorbs_its_parts():
    frame = plant(steady(), "kofi annan", 2004, 2011)
    assert list(windows(drift(frame))) == ["kofi annan"]


@pytest.mark.parametrize(("old", "new"), [("co-operation", "cooperation"), ("colour", "color")])
def test_a_change_of_spelling_is_no_change_of_language(old, new):
    found = drift(plant(plant(steady(), old, 2000, 2005), new, 2006, 2011))
    assert found["spelling"] == [{"earlier": old, "later": new, "period": "2006"}]
    assert not shows_drift(found)


def test_words_that_merely_look_alike_are_no_change_of_spelling():
    found = drift(plant(plant(steady(), "treat", 2000, 2005), "threat", 2006, 2011))
    assert (found["spelling"], set(windows(found))) == ([], {"treat", "threat"})


def test_distances_are_those_of_the_planted_distributions():
    texts = ["a a a a a a", "a b a b b a", "c c c c c c"]
    frame = pd.DataFrame({"text": texts, "year": [2000, 2001, 2002]})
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


def in_the_middle(line):
    return lambda text: text.str.replace(r"^(\w+ \w+ \w+) ", rf"\1 {line} ", regex=True)


@pytest.mark.parametrize(
    ("change", "text", "place"),
    [
        (lambda text: "World Briefing: " + text, "world briefing:", "opening"),
        (in_the_middle("\nPage 7\n"), "page 7", "middle"),
        (lambda text: text + " (see bug " + text.index.astype(str) + ")", "(see bug N)", "ending"),
        (in_the_middle(r"(Applause)"), "(applause)", "middle"),
        (in_the_middle("sign up for our newsletter"), "sign up for our newsletter", "middle"),
        (in_the_middle("jo.king@example.org"), "jo. king@example. org", "middle"),
    ],
)
def test_boilerplate_is_dated_apart_from_the_language(change, text, place):
    frame = plant(steady(), "newcomer", 2008, 2011, share=0.1)
    found = drift(edited(frame, change, 2004, 2011))
    line = found["boilerplate"][0]
    assert (line["text"], line["place"], line["change"]["from"]) == (text, place, "2004")
    assert (list(windows(found)), found["change_points"]) == (["newcomer"], ["2008"])


def test_a_small_change_of_the_archive_is_not_reported():
    frame = steady(texts=1_500, years=8)
    commas = frame.text.str.replace(" ", " , ", n=4)
    more = (frame.year >= 2004) & (frame.index % 2 == 0)
    found = drift(frame.assign(text=commas.mask(more, commas + " ,")))
    before, *_, after = found["archive"]["punctuation"]["values"]
    assert 1.05 < after / before < 1.15
    assert not archive_changes(found)


def test_the_deviance_is_scipys_g_statistic():
    expected = stats.power_divergence([30, 20], [10, 40], lambda_="log-likelihood").statistic
    assert deviance(np.array([30.0]), np.array([50.0]), np.array([0.2])) == pytest.approx(expected)


def test_q_values_are_benjamini_and_hochbergs():
    random = np.random.default_rng(0)
    observed = random.normal(size=200) + 3 * (np.arange(200) < 40)
    found = false_discovery_rates(observed, random.normal(size=(2_000, 200)))
    assert found == pytest.approx(stats.false_discovery_control(stats.norm.sf(observed)), abs=0.01)


def test_a_contrasts_dispersion_is_scipys_g_statistic_within_the_two_sides():
    series, sizes = np.array([5.0, 30, 12, 80, 40, 95]), np.array([1.0, 2, 1, 2, 2, 3])
    covers = np.array([[0.0, 0, 0, 1, 1, 1]])
    contrast = Contrast.of(Counts(series[:, None], sizes * 100, np.ones(1)), covers, 0)
    left = sum(
        stats.power_divergence(counts, counts.sum() * shares / shares.sum(), lambda_=0).statistic
        for counts, shares in zip(np.split(series, 2), np.split(sizes, 2), strict=True)
    )
    assert contrast.dispersion[0, 0] == pytest.approx(left / 4, rel=1e-4)


@pytest.mark.slow
@pytest.mark.skipif(not NEWS.exists(), reason="needs the news headlines")
def test_real_news():
    found = drift(NEWS, label_column="none")
    assert {"iraq", "obama", "coronavirus"} <= {r["word"] for k in KINDS for r in found[k][:9]}
    assert not {",", "with", "the", "of the"} & set(windows(found))
    assert archive_changes(found)[";"] == ("1997", "2006")
    assert not {"briefing", "world briefing"} & set(windows(found))
