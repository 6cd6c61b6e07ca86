"""The Optuna journal mirrors the finished trials for optuna-dashboard, and decides nothing."""

import warnings
from contextlib import suppress
from datetime import datetime, timedelta

import optuna
from optuna.exceptions import ExperimentalWarning
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from study.search.optuna_study import distributions
from study.search.scores import Scoring, perplexity
from study.store.folder import StudyFolder
from study.store.ids import SearchId
from study.store.runs import RECORD

JOURNAL = "journal.log"
_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED}  # the rest count as failed


class Journal:
    """This keeps `journal.log` in step with the runs. Use it while holding the folder's lock."""

    def __init__(self, folder: StudyFolder) -> None:
        self._folder = folder
        self._path = (folder.path / JOURNAL).absolute()
        self._path.with_name(f"{JOURNAL}.lock").unlink(missing_ok=True)
        try:
            agrees = self._open()
        except Exception:  # Optuna has no one error for a journal that it cannot replay
            agrees = False
        if not agrees:
            with suppress(FileNotFoundError):  # it is kept for any notes made in optuna-dashboard
                self._path.replace(self._path.with_suffix(".old.log"))
            self._open()
        for search in folder.searches:
            self.update(search)

    def _open(self) -> bool:
        """Open the journal, and say whether what it holds agrees with the runs."""
        if self._path.exists() and self._path.read_bytes()[-1:] not in (b"", b"\n"):
            return False
        lock = JournalFileOpenLock(str(self._path))  # the default needs symbolic links
        self._storage = JournalStorage(JournalFileBackend(str(self._path), lock))
        studies = {search: self._study(search) for search in self._folder.searches}
        return all(
            (ours := self._trial(search, theirs.number)) is not None
            and (ours.state, ours.value, ours.params) == (theirs.state, theirs.value, theirs.params)
            for search, study in studies.items()
            for theirs in study.get_trials(deepcopy=False)
        )

    def _study(self, search: SearchId) -> optuna.Study:
        """Find a search by its name, or make it: optuna-dashboard can rename and delete one."""
        with suppress(KeyError):
            return optuna.load_study(storage=self._storage, study_name=str(search))
        scoring = Scoring.of(self._folder.definition, search)
        direction = StudyDirection.MAXIMIZE if scoring.higher_is_better else StudyDirection.MINIMIZE
        study = optuna.create_study(
            storage=self._storage, study_name=str(search), direction=direction
        )
        with warnings.catch_warnings(action="ignore", category=ExperimentalWarning):
            study.set_metric_names([scoring.title])
        return study

    def _trial(self, search: SearchId, number: int) -> FrozenTrial | None:
        if not (run := self._folder.finished.get(search.trial(number))):
            return None
        record, state = run.record, _STATES.get(run.record["state"], TrialState.FAIL)
        trial = optuna.trial.create_trial(
            state=state,
            value=Scoring.of(self._folder.definition, search).score(record),
            params=record["params"],
            distributions=distributions(self._folder.searches[search].space),
            intermediate_values={
                check["step"]: perplexity(check["valid_loss"]) for check in record.get("curve", [])
            },
        )
        trial.datetime_complete = datetime.fromtimestamp((run.path / RECORD).stat().st_mtime)
        trial.datetime_start = trial.datetime_complete - timedelta(seconds=record["seconds"])
        return trial

    def update(self, search: SearchId) -> None:
        """Add a search's new trials in order, so that Optuna's numbers are the study's."""
        study = self._study(search)
        number = len(study.get_trials(deepcopy=False))
        with suppress(KeyError):  # it has been renamed this very moment; the next update mends that
            while trial := self._trial(search, number):
                study.add_trial(trial)
                number += 1
