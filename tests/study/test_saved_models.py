"""What a saved model holds, and how it is written, opened and updated. The studies are stored."""

import io
import shutil
import stat

import numpy as np
import pandas as pd
import pytest
import torch

from models.conditioning import Conditioning
from models.spec import ModelSpec, target_counts
from models.updating import POLICIES, fine_tuning, recursive
from study.api import load_model, open_study
from tests.planted import planted_records
from tests.studies import run_here
from tests.study.stored import KINDS, STORED, unpack
from tests.study.test_stored import assert_does_what_it_did

TEXTS = [record.text for record in planted_records((12,), seed=3)]
REREADING = ("replay", "window", "keep-current", "retrain")


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    place = tmp_path_factory.mktemp("stored")
    for kind in ("dated", "staleness"):
        shutil.unpack_archive(STORED / f"18e995f-{kind}.tar.xz", place / kind)
    return place


@pytest.fixture(scope="module")
def dated(stored):
    """It trains up to 2005, and has text up to 2007."""
    return open_study(stored / "dated/finished")


@pytest.fixture(scope="module")
def staleness(stored):
    """It trains up to 2003, and has text up to 2007."""
    return open_study(stored / "staleness/finished")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.pt"


def losses(model, date=2012):
    return list(model.score(TEXTS, date)["loss"])


def leaves(value):
    if isinstance(value, dict):
        return [leaf for item in value.values() for leaf in leaves(item)]
    if isinstance(value, list | tuple) and not all(isinstance(item, int) for item in value):
        return [leaf for item in value for leaf in leaves(item)]
    return [value]


def holds_text(path):
    """Words are whole numbers, and only a text has a long run of them that goes up and down."""
    for leaf in leaves(torch.load(path)):
        numbers = np.asarray(leaf).ravel()
        if numbers.dtype.kind == "i" and (np.diff(numbers) < 0).sum() > 3:
            return True
    return False


@pytest.mark.parametrize("name", ["lstm", "dwe", "drlm", "lstm+dynamic", *POLICIES])
def test_a_file_holds_text_only_if_asked(name, dated, staleness, path):
    model = staleness.model("forecast", policy=name) if name in POLICIES else dated.model(name)
    model.update(TEXTS, int(model.learnt_until) + 1)
    model.save(path)
    assert not holds_text(path)
    assert b"planted" not in path.read_bytes()  # the corpus's file
    assert losses(load_model(path)) == losses(model)
    model.save(path, with_text=True)
    assert holds_text(path)
    assert b"planted" not in path.read_bytes()
    assert losses(load_model(path)) == losses(model)


def test_a_cache_is_text_so_it_is_saved_only_if_asked(dated, path):
    model = dated.model("lstm+cache")
    model.save(path)
    (model := load_model(path)).update(TEXTS, 2006)
    with pytest.raises(ValueError, match="is the latest text itself"):
        model.save(path)
    assert not holds_text(path)
    model.save(path, with_text=True)
    assert losses(load_model(path)) == losses(model) != losses(dated.model("lstm+cache"))


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_old_files_do_the_same_once_saved_without_their_text(kind, tmp_path, monkeypatch, path):
    expected = unpack(kind, tmp_path, monkeypatch)
    for file, then in expected["models"].items():
        if then["policy"] not in REREADING and file != "lstm+cache-updated.pt":
            assert holds_text(f"models/{file}")
            load_model(f"models/{file}").save(path)
            assert not holds_text(path)
            assert_does_what_it_did(load_model(path), then, expected)


def test_words_and_dates_need_no_text(dated, path):
    model = dated.model("drlm")
    model.save(path)
    load_model(path).save(path)
    loaded = load_model(path)
    assert loaded.neighbours("the", 2003, count=99).equals(model.neighbours("the", 2003, count=99))
    assert loaded.estimate_date(TEXTS).equals(model.estimate_date(TEXTS))
    assert loaded.classify(TEXTS, 2003).equals(model.classify(TEXTS, 2003))


@pytest.mark.parametrize("policy", REREADING)
def test_what_needs_old_text_asks_for_it_and_then_goes_on_as_before(policy, staleness, path):
    model = staleness.model("forecast", policy=policy)
    model.catch_up()
    model.save(path)
    with pytest.raises(ValueError, match=r"needs the study's text.*study=\.\.\.\)"):
        load_model(path).update(TEXTS, 2008)
    loaded = load_model(path, study=staleness.path)
    for one in (model, loaded):
        one.update(TEXTS, 2008)
    assert losses(loaded) == losses(model)

    model.save(path)
    with pytest.raises(ValueError, match=r'updates=\{"2008": \.\.\.\}'):
        load_model(path, study=staleness).update(TEXTS[:6], 2009)
    loaded = load_model(path, study=staleness, updates={2008: TEXTS})
    for one in (model, loaded):
        one.update(TEXTS[:6], 2009)
    assert losses(loaded) == losses(model)


def test_only_the_models_own_text_is_taken_back(dated, staleness, path):
    staleness.model("lstm", policy="bias").save(path)
    with pytest.raises(ValueError, match="Catching up from 2004 needs the study's text"):
        load_model(path).catch_up()
    with pytest.raises(ValueError, match="not the model's study"):
        load_model(path, study=dated)
    with pytest.raises(ValueError, match="was given no texts of 2009"):
        load_model(path, study=staleness, updates={2009: TEXTS})


def test_a_study_of_other_text_is_refused(dated, path, tmp_path):
    shutil.unpack_archive(STORED / "format-1.tar.xz", tmp_path)
    dated.model("lstm").save(path)
    with pytest.raises(ValueError, match="trained on other text"):
        load_model(path, study=tmp_path / "study")


class Counted(Conditioning):
    def __init__(self, data):
        super().__init__()
        self.scales = (2.0 + target_counts(data)).log()[:, None]  # not a buffer

    def forward(self, batch, embedding):
        return super().forward(batch, embedding * self.scales)


class Counting(ModelSpec):
    def conditioning(self, recipe, data):
        return Counted(data)


class Plain(ModelSpec):
    pass


@pytest.mark.slow
def test_an_own_model_that_would_change_without_its_text_is_refused(stored, path, tmp_path):
    counting, plain = f"{__name__}:Counting", f"{__name__}:Plain"
    scope = {"models": [counting, plain], "settings": "modeling", "trials": 0, "seeds": 1}
    run_here(stored / "dated/planted.csv", tmp_path / "study", "finals", **scope)
    study = open_study(tmp_path / "study")
    with pytest.raises(ValueError, match="cannot be rebuilt without its training text"):
        study.model(counting).save(path)
    for name, with_text in ((counting, True), (plain, False)):
        study.model(name).save(path, with_text=with_text)
        assert losses(load_model(path)) == losses(study.model(name))


def flipped(content, count):
    for bit in np.random.default_rng(0).integers(8 * len(content), size=count):
        changed = bytearray(content)
        changed[bit // 8] ^= 1 << bit % 8
        yield changed


def test_any_damage_is_noticed(dated, path):
    dated.model("lstm").save(path)
    content = path.read_bytes()
    for changed in (*flipped(content, 60), content[:-1], content[:-32], content + b"\n", b""):
        path.write_bytes(changed)
        with pytest.raises(ValueError, match="is damaged"):
            load_model(path)


def test_damage_to_a_file_of_format_1_never_changes_a_score(stored, path):
    intact, refused = stored / "dated/models/lstm.pt", 0
    expected = losses(load_model(intact))
    for changed in flipped(intact.read_bytes(), 40):
        path.write_bytes(changed)
        try:
            assert losses(load_model(path)) == expected  # the bit was padding
        except ValueError:
            refused += 1
    assert refused > 30


def test_only_a_saved_model_is_replaced(dated, stored, tmp_path):
    model, weights = dated.model("lstm"), io.BytesIO()
    torch.save({"weight": torch.ones(1)}, weights)
    for name, content in {"notes.csv": b"my notes", "other.pt": weights.getvalue()}.items():
        (tmp_path / name).write_bytes(content)
        with pytest.raises(ValueError, match="exists and is not a saved model"):
            model.save(tmp_path / name)
        assert (tmp_path / name).read_bytes() == content
    with pytest.raises(ValueError, match="exists and is not a saved model"):
        model.save(tmp_path)
    model.save(shutil.copy(stored / "dated/models/dwe-updated.pt", tmp_path / "old.pt"))
    assert losses(load_model(tmp_path / "old.pt")) == losses(model)


def test_saving_again_keeps_the_mode_a_link_and_the_neighbours(dated, path, tmp_path):
    dated.model("lstm").save(path)
    path.chmod(0o600)
    (tmp_path / "model.pt.partial").write_text("mine")
    (tmp_path / "link.pt").symlink_to(path)
    dated.model("drlm").save(tmp_path / "link.pt")
    assert losses(load_model(path)) == losses(dated.model("drlm"))
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert {one.name for one in tmp_path.iterdir()} == {"model.pt", "model.pt.partial", "link.pt"}


def test_a_full_disk_leaves_the_earlier_file(dated, path, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    dated.model("lstm").save(path)
    before = path.read_bytes()
    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(ValueError, match="No space left"):
        dated.model("drlm").save(path)
    assert ([*path.parent.iterdir()], path.read_bytes()) == ([path], before)


@pytest.mark.parametrize("name", ["lstm", "dwe", "drlm", "replay"])
def test_an_interrupted_update_is_as_if_never_begun(name, dated, staleness, monkeypatch):
    def fit_then_stop(*arguments):
        fit(*arguments)
        raise KeyboardInterrupt

    fit, module = recursive.fit, fine_tuning if name in POLICIES else recursive
    model, twin = (
        staleness.model("lstm", policy=name) if name in POLICIES else dated.model(name)
        for _ in range(2)
    )
    for one in (model, twin):
        one.update(TEXTS, 2006)
    with monkeypatch.context() as patch:
        patch.setattr(module, "fit", fit_then_stop)
        with pytest.raises(KeyboardInterrupt):
            model.update(TEXTS, 2007)
    assert (model.learnt_until, losses(model)) == ("2006", losses(twin))
    for one in (model, twin):
        one.update(TEXTS, 2007)
    assert losses(model) == losses(twin)


def test_a_policy_catches_up_before_a_later_update(staleness):
    model, twin = (staleness.model("lstm", policy="fine-tune") for _ in range(2))
    twin.catch_up()
    for one in (model, twin):
        one.update(TEXTS, 2010)
    assert losses(model) == losses(twin)


def test_another_model_says_what_it_passes_over_and_can_catch_up(dated, stored):
    with pytest.warns(UserWarning, match="passes over the study's text from 2006 to 2007"):
        dated.model("lstm").update(TEXTS, 2010)
    model, twin = dated.model("lstm"), dated.model("lstm")
    model.catch_up()
    for year, rows in (
        pd.read_csv(stored / "dated/planted.csv").query("year > 2005").groupby("year")
    ):
        twin.update(rows["text"], year)
    assert (model.learnt_until, losses(model)) == ("2007", pytest.approx(losses(twin)))


@pytest.mark.parametrize("device", ["gpu", "cuda:99", "meta", 1.5])
def test_a_device_that_cannot_be_used_is_named(device, dated, stored):
    with pytest.raises(ValueError, match="cannot be used"):
        load_model(stored / "dated/models/lstm.pt", device=device)
    with pytest.raises(ValueError, match="cannot be used"):
        dated.model("lstm", device=device)
