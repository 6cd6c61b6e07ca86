"""The engineer's tutorial, followed on labels whose drift is planted."""

import json
import re
import shlex

import pandas as pd
import pytest

from tests.planted import fashion_records
from tests.studies import LEAN, ROOT, run

TUTORIAL = (ROOT / "docs/tutorial-classifier.md").read_text("utf-8")
MODULES = {"inspect": "corpora", "tune": "study", "report": "analysis", "check": "study"}


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", TUTORIAL, re.DOTALL | re.MULTILINE)


@pytest.mark.slow
def test_it_leads_from_a_table_and_a_pipeline_to_a_plan_and_an_alarm(tmp_path):
    frame = pd.DataFrame(fashion_records(years=14)).rename(columns={"year": "date"})
    frame[frame["date"] < 2012].to_csv(tmp_path / "posts.csv", index=False)
    new = frame[frame["date"] >= 2012]["text"]
    new.mask(new.index % 10 == 0, new + " chromecast").to_csv(tmp_path / "new.csv", index=False)
    (tmp_path / "mine.py").write_text(*blocks("python"))
    (tmp_path / "lean.toml").write_text(LEAN)
    printed = {}
    for line in "".join(blocks("sh")).splitlines():
        _, verb, *flags = shlex.split(line)
        flags += ["--config", "lean.toml"] if verb == "tune" else []
        said = run(f"{MODULES[verb]}.{verb}", *flags, cwd=tmp_path, status=3 * (verb == "check"))
        printed[verb] = " ".join(said.split())
    assert "mine:make goes stale. After one year, accuracy is" in printed["report"]
    assert "With age, mine:make recalls less of “fashion" in printed["report"]
    assert re.search(r"Label \d+ texts every \d+ months to stay within", printed["report"])
    assert "chromecast (" in printed["check"]
    answers = json.loads(
        (tmp_path / "studies/posts-quick-staleness/report/answers.json").read_text()
    )
    shown = {(one["question"], one["model"]) for one in answers if one["shown"]}
    assert shown >= {("stale", "mine:make"), ("advice", "mine:make")}
