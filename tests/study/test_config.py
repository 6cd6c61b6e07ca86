import socket

import pytest

from corpora.errors import InputError
from study.define.config_file import read_config_file
from study.define.configuration import overlay, resolve
from study.define.draft import new_draft
from study.execution.cluster import check_address
from study.execution.driver import Driver
from tests.planted import planted_records
from tests.studies import ROOT, request, run, write_corpus

CLEAN = """\
budget = "smoke"
models = ["lstm", "drlm-id"]
trials = 3

[corpus]
corpus = "sotu"
train_until = "1990"
shuffle_dates = true

[recipe.drlm-id]
kl_weight = 2.0
"""


def run_driver(asked):
    with Driver(asked) as driver:
        driver.run()


def read(tmp_path, content):
    path = tmp_path / "study.toml"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_config_file(path)


@pytest.mark.parametrize(
    "typed",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("train_until", "train-until").replace("drlm-id]", "drlm_id]"),
        CLEAN.replace("trials", "Trials").replace("[corpus]", "[Corpus]"),
        CLEAN.replace('["lstm", "drlm-id"]', '"LSTM, DRLM-Id"').replace("smoke", "Smoke"),
        CLEAN.replace("3", '"3"').replace('"1990"', "1990").replace("true", '"yes"'),
    ],
)
def test_a_file_as_typed_means_what_the_clean_one_does(tmp_path, typed):
    clean = resolve(read(tmp_path, CLEAN), "quick")
    assert (clean.trials, clean.seeds, clean.models) == (3, 2, ["lstm", "drlm-id"])
    assert resolve(read(tmp_path, typed), "quick") == clean


def test_a_toml_date_is_a_date(tmp_path):
    config = resolve(read(tmp_path, CLEAN.replace('"1990"', "1990-12-31")), "quick")
    assert config.corpus.train_until == "1990-12-31"


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        (CLEAN.encode("utf-16"), "save it as UTF-8"),
        (CLEAN.replace('"smoke"', "“smoke”"), "straight quotes"),
        (CLEAN.replace('"smoke"', "smoke"), 'put text in "quotes"'),
        (CLEAN.replace("true", "True"), "lower case"),
        (CLEAN.replace("2.0", "2,5"), "write numbers as"),
        (CLEAN.replace('"sotu"', r'"C:\Users\data.csv"'), "single quotes"),
        (CLEAN.replace('"sotu"', r'"C:\news\titles.csv"'), "single quotes"),
        (CLEAN.replace("trials =", "trials:"), "key = value"),
        (CLEAN.replace("trials = 3", "trials = 3\nTRIALS = 4"), "twice"),
        (CLEAN.replace("trials", "trails"), "'trails'; did you mean 'trials'"),
        (CLEAN.replace("train_until", "train_till"), "did you mean 'train_until'"),
        (CLEAN + "[network]\nunit = 8", "'network.unit'; did you mean 'units'"),
        (CLEAN.replace("3", "-1"), "trials is -1"),
        (CLEAN.replace("3", "5000"), "1000"),
        (CLEAN + "[space.lstm]\nlearning_rate = {low = 0, high = 1, log = true}", "above 0"),
        (f"```toml\n{CLEAN}```", "Markdown fence"),
        (CLEAN.replace("smoke", "huge"), "unknown budget"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(tmp_path, typed, cause):
    with pytest.raises(InputError, match=cause):
        resolve(read(tmp_path, typed), "quick")


def test_flags_beat_the_file_which_beats_the_budget(tmp_path):
    given = overlay(read(tmp_path, CLEAN + "[network]\nsteps = 9"), {"trials": 7, "seeds": None})
    config = resolve(given, "quick")
    assert (config.trials, config.seeds) == (7, 2)
    assert (config.network.steps, config.network.epochs, config.network.units) == (9, None, 16)


def test_a_relative_path_is_found_beside_the_file(tmp_path):
    (tmp_path / "titles.csv").touch()
    assert read(tmp_path, 'corpus = "titles.csv"')["corpus"] == {"corpus": f"{tmp_path}/titles.csv"}


def test_a_fixed_value_leaves_the_search_and_a_range_joins_it(planted_file, tmp_path):
    asked = request(
        planted_file,
        tmp_path,
        models="lstm,drlm",
        recipe={"all": {"weight_decay": 0, "kl_weight": 3}},
        space={"lstm": {"output_dropout": {"low": 0.3, "high": 0.6}}},
    )
    searches = asked.draft().definition.searches
    lstm, drlm = searches["modeling", "lstm"], searches["modeling", "drlm"]
    assert set(lstm.space) == {"dropout_strength", "learning_rate", "output_dropout"}
    assert set(drlm.space) == {"dropout_strength", "learning_rate"}
    assert (lstm.recipe["output_dropout"], drlm.recipe["kl_weight"]) == (0.3, 3)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"recipe": {"lstm": {"kl_weight": 1}}}, "recipe.lstm.kl_weight"),
        ({"recipe": {"all": {"learning_rte": 1}}}, "did you mean 'learning_rate'"),
        ({"recipe": {"lstm": {"input_dropout": 1.5}}}, "below 1"),
        ({"recipe": {"gru": {"units": 8}}}, "gru"),
        ({"space": {"lstm": {"input_dropout": {"low": 0, "high": 2}}}}, "below 1"),
        ({"models": "drlm-f"}, "name drlm instead"),
        ({"settings": "forecast"}, "prediction"),
        ({"network": {"units": 1_000_000}}, "GB of memory"),
    ],
)
def test_an_impossible_study_is_refused_and_writes_nothing(planted_file, tmp_path, given, cause):
    with pytest.raises(InputError, match=cause):
        run_driver(request(planted_file, tmp_path / "out", **given))
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--corpus", "absent.csv"], "absent.csv"),
        (["--corpus", "many.csv", "--text-column", "[red]body"], "[red]body"),
        (["--corpus", "many.csv", "--models", "gru"], "gru"),
        (["--corpus", "many.csv", "--config", "typo.toml"], "trails"),
        (["--corpus", "few.csv", "--period", "year"], "timesteps"),
    ],
)
def test_the_command_says_one_thing_and_exits_2_before_ray(tmp_path, arguments, cause):
    write_corpus(tmp_path / "many.csv")
    write_corpus(tmp_path / "few.csv", planted_records((40, 40)))
    (tmp_path / "typo.toml").write_text("trails = 3")
    cache = tmp_path / "cache"
    printed = run("study.tune", *arguments, cwd=tmp_path, status=2, DRIFTSTUDY_CACHE=str(cache))
    assert cause in printed
    assert len(printed.splitlines()) == 1
    assert not (cache / "ray").exists()
    assert not (tmp_path / "studies").exists()


def test_a_study_is_not_put_where_ray_would_delete_it(planted_file, tmp_path):
    with pytest.raises(InputError, match="absolute path"):
        run_driver(request(planted_file, tmp_path / "working_dir_files" / "package" / "studies"))


def test_a_wrong_address_is_refused_at_once():
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
        check_address(address)
    with pytest.raises(InputError, match="no Ray cluster answers"):
        check_address(address)
    with pytest.raises(InputError, match="HOST:6379"):
        check_address(f"http://{address}")


def test_the_documented_configuration_defines_a_study(tmp_path):
    example = (ROOT / "docs" / "configuration.md").read_text().split("```toml")[1].split("```")[0]
    given = overlay(
        read(tmp_path, example), {"corpus": {"corpus": str(write_corpus(tmp_path / "c.csv"))}}
    )
    search = new_draft(resolve(given, "quick")).definition.searches["prediction", "drlm"]
    assert search.space["kl_weight"].high == 50
    assert (search.recipe["units"], search.recipe["output_dropout"]) == (64, 0.3)
