"""Resuming, extending and repairing a study."""

import json
import math
from dataclasses import replace

import optuna
import pytest
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend

from corpora.corpus import Corpus
from corpora.errors import InputError
from study.plan.study import Study
from study.store.files import FolderError
from study.store.writer import FolderWriter
from tests.planted import planted_records
from tests.studies import drafted, outcomes, request, run, run_here, store, write_corpus

SMALL = {"models": "lstm", "settings": "prediction"}


def written(study):
    return {path: path.stat().st_mtime_ns for path in study.glob("runs/**/*") if path.is_file()}


def test_running_again_does_nothing_and_starts_no_ray(study_copy):
    before = written(study_copy)
    printed = run("study.tune", "--out", study_copy)
    assert "To do: 0 of" in printed
    assert "Ray" not in printed
    assert "Warning" not in printed
    assert written(study_copy) == before


@pytest.mark.slow
def test_a_grown_study_equals_one_that_was_large_from_the_start(planted_file, tmp_path):
    small = run_here(planted_file, tmp_path / "grown", trials=1, **SMALL)
    before = written(small.path)
    large = {"models": "lstm,drlm", "settings": "prediction,modeling", "trials": 5, "seeds": 3}

    halfway = run_here(planted_file, small.path, until="search", **large)
    assert halfway.winner("prediction", "lstm").id != small.winner("prediction", "lstm").id
    for stage, model in [("finals", "lstm"), ("recursive", "lstm-f"), ("classification", "lstm")]:
        assert small.results(stage, "prediction", model)
        assert not halfway.results(stage, "prediction", model)

    grown = run_here(planted_file, small.path)
    assert outcomes(grown) == outcomes(run_here(planted_file, tmp_path / "fresh", **large))
    assert written(grown.path).items() > before.items()


def test_naming_fewer_models_works_on_those_and_forgets_none(planted_file, tmp_path):
    run_here(planted_file, tmp_path, models="lstm,dt", settings="modeling", until="search")
    folder = run_here(planted_file, tmp_path, models="dt")
    assert {run_id.model for run_id in folder.missing()} == {"lstm"}


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"seed": 4}, "seed was 0 and is now 4"),
        ({"network": {"units": 9}}, "network.units was 16 and is now 9"),
        ({"budget": "quick"}, "budget was 'smoke'"),
        ({"recipe": {"lstm": {"weight_decay": 0.1}}}, "recipe.lstm.weight_decay was unset"),
        ({"corpus": {"train_until": "2005"}}, "corpus.train_until was unset"),
        ({"corpus": {"shuffle_dates": True}}, "corpus.shuffle_dates was False"),
    ],
)
def test_another_study_is_refused_with_the_difference(study_copy, planted_file, change, named):
    with pytest.raises(InputError, match=named):
        run_here(planted_file, study_copy, **change)


def test_a_corpus_may_move_but_not_change(study_copy, tmp_path):
    assert not run_here(write_corpus(tmp_path / "moved.csv"), study_copy).missing()
    changed = write_corpus(tmp_path / "changed.csv", planted_records((60,) * 12)[:-1])
    with pytest.raises(InputError, match=r"corpus has changed .*7\d\d documents.*7\d\d documents"):
        run_here(changed, study_copy)


@pytest.mark.slow
def test_the_folder_alone_is_enough_to_resume_and_grow(tmp_path):
    corpus = write_corpus(tmp_path / "gone.csv")
    own = {"seed": 3, "network": {"units": 8}, "settings": "prediction"}
    own["recipe"] = {"narrow": {"base": "lstm", "units": 4}}
    large = {"models": "narrow,lstm+cache", "trials": 3, "seeds": 3}
    expected = outcomes(run_here(corpus, tmp_path / "fresh", **own, **large))
    run_here(corpus, tmp_path / "grown", "search", models="narrow", **own)
    corpus.unlink()
    assert not run_here(None, tmp_path / "grown").missing()
    assert outcomes(run_here(None, tmp_path / "grown", **large)) == expected


def test_only_a_new_setting_or_a_corpus_that_is_named_needs_the_corpus(tmp_path):
    corpus, study = write_corpus(tmp_path / "here.csv"), tmp_path / "study"
    store(request(corpus, study, **SMALL))
    assert drafted(None, study, settings="modeling").config.settings == ["prediction", "modeling"]
    moved = corpus.rename(tmp_path / "there.csv")
    with pytest.raises(InputError, match=r"here\.csv.*--corpus.*to add the modeling setting"):
        drafted(None, study, settings="modeling")
    with pytest.raises(InputError, match=r"here\.csv.*does not need its corpus: .*tune --out"):
        drafted(corpus, study)
    assert "modeling" in store(request(moved, study, settings="modeling")).corpus["settings"]


def test_a_model_that_reads_dates_is_given_them_from_the_folder(planted_file, tmp_path):
    study = store(request(planted_file, tmp_path, **SMALL))
    assert study.dataset("prediction").periods == tuple(map(str, range(2000, 2012)))


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ({"corpus": {"shuffle_dates": True}}, "corpus.shuffle_dates was True and is now False"),
        ({"network": {"units": 9}}, "network.units was 9 and is now 16"),
        (
            {"recipe": {"lstm": {"weight_decay": 0}}},
            "recipe.lstm.weight_decay was 0 and is now unset",
        ),
        ({"recipe": {"mine": {"base": "dt"}}, "models": "mine"}, "recipe.mine.base was 'dt'"),
    ],
)
def test_a_command_without_out_must_describe_the_study_that_it_finds(
    planted_file, tmp_path, monkeypatch, given, named
):
    monkeypatch.chdir(tmp_path)
    study = store(request(planted_file, None, **SMALL | given))
    assert drafted(planted_file, None, **SMALL | given).definition == study.definition
    assert drafted(planted_file, study.path).definition == study.definition
    with pytest.raises(InputError, match=f"{named}.*tune --out studies/planted-smoke"):
        drafted(planted_file, None, models=study.config.models)


def test_a_study_keeps_its_splits_when_the_rules_of_splitting_change(tmp_path, monkeypatch, capsys):
    corpus = write_corpus(tmp_path / "c.csv")
    study = store(request(corpus, tmp_path / "study", **SMALL))
    build = Corpus.dataset

    def otherwise(corpus, setting):
        data = build(corpus, setting)
        return replace(data, train=data.train.take(range(10, len(data.train))))

    monkeypatch.setattr(Corpus, "dataset", otherwise)
    grown = store(request(corpus, study.path, settings="modeling"))
    assert "would now be split otherwise" in capsys.readouterr().out
    assert grown.definition.files.items() > study.definition.files.items()
    (study.path / "data/prediction.npz").unlink()
    with pytest.raises(InputError, match="no longer gives the same splits"):
        drafted(None, study.path)


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("harm", [flip_a_byte, lambda path: path.write_bytes(b"\0" * 9)])
def test_damaged_files_are_named_and_made_again(study_copy, planted_file, harm):
    before, warnings = outcomes(Study(study_copy)), []
    patterns = [
        "study.json",
        "corpus.json",
        "data/modeling.npz",
        "runs/search/modeling/dt/trial0/run.json",
        "runs/finals/prediction/drlm/*seed1/weights.pt",
        "runs/recursive/prediction/lstm-f/*seed0/scores.parquet",
    ]
    harmed = [next(study_copy.glob(pattern)) for pattern in patterns]
    for path in harmed:
        harm(path)
    repaired = run_here(planted_file, study_copy, warnings=warnings)
    assert all(any(str(path) in warning for warning in warnings) for path in harmed)
    assert outcomes(repaired) == before
    assert not repaired.damaged


def test_the_journal_mirrors_the_trials_even_after_a_torn_write(study_copy, planted_file):
    journal = study_copy / "journal.log"
    journal.write_bytes(journal.read_bytes()[:-40])
    (study_copy / "journal.log.lock").symlink_to("nowhere")
    folder = run_here(planted_file, study_copy, trials=3, models="drlm", until="search")
    storage = JournalStorage(JournalFileBackend(str(journal)))
    for search in folder.searches:
        trials = optuna.load_study(study_name=str(search), storage=storage).trials
        records = [run.record for run in folder.trials(*search)]
        assert [(t.value, t.params) for t in trials] == [
            (record.get("objective_score") or math.exp(record["valid_loss"]), record["params"])
            for record in records
        ]


def test_a_folder_of_other_files_or_of_a_later_format_is_left_alone(study_copy, tmp_path):
    with pytest.raises(FolderError, match="holds other files"), FolderWriter(tmp_path):
        pass
    (study_copy / "study.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(FolderError, match="upgrade driftstudy"):
        Study(study_copy)
