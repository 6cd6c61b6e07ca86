"""`progress.html` shows a study as it runs. It is one file, and it reloads itself."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import jinja2
from markupsafe import Markup

from study.console import charts, trials
from study.console.activity import Activity, RunningRun
from study.console.standing import Standing, token_command
from study.console.terminal import command, resume_command
from study.console.trials import BEST, Trial
from study.plan.stages import Plan
from study.plan.study import Study
from study.search.scores import Scoring
from study.store.ids import RunId, SearchId

FILE = "progress.html"
SHOWN_TRIALS, SHOWN_LATEST = 10, 3  # of a search, so that its curves can be told apart


def address(study: Path) -> str:
    """Give the address at which a browser opens a study's page."""
    return (study / FILE).absolute().as_uri()


@dataclass(frozen=True)
class Finals:
    """These are the validation scores of the finals of one model that are complete."""

    model: str
    planned: int
    scores: list[float]

    @property
    def mean(self) -> float | None:
        return fmean(self.scores) if self.scores else None

    @property
    def spread(self) -> float | None:
        return stdev(self.scores) if len(self.scores) > 1 else None


class Page:
    """This renders a study's page again and again, and draws anew only the searches that change."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._sections: dict[SearchId, Markup] = {}

    def forget(self, run_id: RunId) -> None:
        """Note that a run has ended."""
        if run_id.stage == "search":
            self._sections.pop(run_id.search, None)

    def render(self, plan: Plan, note: Activity) -> str:
        """Write the page from the study's finished runs and its driver's note."""
        study = self._study
        running = (RunId.parse(name) for name in note.runs)
        changing = {run_id.search for run_id in running if run_id.stage == "search"}
        kept = {search: html for search, html in self._sections.items() if search not in changing}
        sections = {
            search: kept.get(search) or self._search_section(search, note.runs)
            for search in filter(study.definition.trial_count, study.searches)
        }
        self._sections = {search: sections[search] for search in sections.keys() - changing}
        return _template("progress.html").render(
            study=study,
            note=note,
            standing=Standing.of(study, plan, note),
            sections=sections,
            finals=self._finals(plan),
            resume=resume_command(study.path.absolute()),
        )

    def _search_section(self, search: SearchId, running: Mapping[str, RunningRun]) -> Markup:
        study = self._study
        scoring = Scoring.of(study.definition, search)
        planned = study.definition.trial_count(search)
        every = trials.search_trials(study, search, running)
        shown = _worth_showing(every, scoring)
        section = _template("search.html").render(
            search=search,
            planned=planned,
            scoring=scoring,
            every=every,
            shown=shown,
            leader=next((trial for trial in shown if trial.state == BEST), None),
            columns=trials.trial_columns(shown, scoring),
            scores=charts.score_chart(every, planned, not scoring.higher_is_better),
            curves=charts.curve_chart(shown),
        )
        return Markup(section)

    def _finals(self, plan: Plan) -> dict[tuple[str, Scoring], list[Finals]]:
        """Group the models whose finals can be compared: by their setting and their metric."""
        study, planned = self._study, defaultdict(list)
        for run_id in plan:
            if run_id.stage == "finals":
                planned[run_id.search].append(study.finished.get(run_id))
        groups = defaultdict(list)
        for search, runs in planned.items():
            if not (records := [run.record for run in runs if run and run.complete]):
                continue
            has_perplexity = records[0].get("valid_loss") is not None
            scoring = Scoring() if has_perplexity else Scoring.of(study.definition, search)
            scores = [score for score in map(scoring.score, records) if score is not None]
            groups[search.setting, scoring].append(Finals(search.model, len(runs), scores))
        return groups


def _worth_showing(every: Sequence[Trial], scoring: Scoring) -> list[Trial]:
    """Choose the leader, the running trials, the latest few, and then the best of the rest."""
    scored = [trial for trial in every if trial.score is not None]
    ranked = sorted(scored, key=lambda trial: trial.score or 0, reverse=scoring.higher_is_better)
    first = [t for t in every if t.state == BEST] + [t for t in every if t.is_running]
    wanted = {trial.number: trial for trial in (*first, *every[-SHOWN_LATEST:], *ranked, *every)}
    return sorted(list(wanted.values())[:SHOWN_TRIALS], key=lambda trial: trial.number)


@cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("study.console"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    helpers: dict[str, Any] = {"charts": charts, "trials": trials, "command": command}
    return environment.get_template(name, globals=helpers | {"token_command": token_command})
