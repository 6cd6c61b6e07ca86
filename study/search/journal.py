"""The Optuna journal, for optuna-dashboard. It mirrors the finished trials and decides nothing."""

import optuna
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend
from optuna.trial import FrozenTrial, TrialState

from study.folder import RunId, StudyFolder
from study.search.proposals import as_optuna_trial

JOURNAL = "journal.log"


class Journal:
    """Call only while holding the folder's lock."""

    def __init__(self, folder: StudyFolder) -> None:
        self._folder = folder
        self._path = (folder.path / JOURNAL).absolute()
        self._path.with_name(f"{JOURNAL}.lock").unlink(missing_ok=True)
        try:
            self.rebuilt = not self._open()
        except Exception:  # Optuna has no one error for a journal that it cannot replay
            self.rebuilt = True
        if self.rebuilt:
            self._path.unlink(missing_ok=True)
            self._open()
        for search in folder.searches:
            self.update(search)

    def _open(self) -> bool:
        """Whether what the journal holds agrees with the runs."""
        if self._path.exists() and self._path.read_bytes()[-1:] not in (b"", b"\n"):
            return False
        storage = JournalStorage(JournalFileBackend(str(self._path)))
        self._studies = {
            search: optuna.create_study(storage=storage, study_name=search, load_if_exists=True)
            for search in self._folder.searches
        }
        return all(
            (ours := self._trial(search, theirs.number)) is not None
            and (ours.state, ours.value, ours.params) == (theirs.state, theirs.value, theirs.params)
            for search, study in self._studies.items()
            for theirs in study.trials
        )

    def _trial(self, search: str, number: int) -> FrozenTrial | None:
        setting, model = search.split("/")
        run = self._folder.finished.get(RunId("search", setting, model, number))
        space = self._folder.searches[search]["space"]
        return as_optuna_trial(run.record, space, TrialState.FAIL) if run else None

    def update(self, search: str) -> None:
        """Adds trials in order, so that Optuna's numbers are the study's."""
        study = self._studies[search]
        number = len(study.get_trials(deepcopy=False))
        while trial := self._trial(search, number):
            study.add_trial(trial)
            number += 1
