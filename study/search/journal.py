"""The Optuna journal mirrors the finished trials for optuna-dashboard, and decides nothing."""

import optuna
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock
from optuna.trial import FrozenTrial

from study.search.optuna_study import as_optuna_trial
from study.store.folder import StudyFolder
from study.store.ids import SearchId

JOURNAL = "journal.log"


class Journal:
    """This keeps `journal.log` in step with the runs. Use it while holding the folder's lock."""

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
        """Open the journal, and say whether what it holds agrees with the runs."""
        if self._path.exists() and self._path.read_bytes()[-1:] not in (b"", b"\n"):
            return False
        lock = JournalFileOpenLock(str(self._path))  # the default needs symbolic links
        storage = JournalStorage(JournalFileBackend(str(self._path), lock))
        self._studies = {
            search: optuna.create_study(
                storage=storage, study_name=str(search), load_if_exists=True
            )
            for search in self._folder.searches
        }
        self._counts = {search: len(study.trials) for search, study in self._studies.items()}
        return all(
            (ours := self._trial(search, theirs.number)) is not None
            and (ours.state, ours.value, ours.params) == (theirs.state, theirs.value, theirs.params)
            for search, study in self._studies.items()
            for theirs in study.trials
        )

    def _trial(self, search: SearchId, number: int) -> FrozenTrial | None:
        run = self._folder.finished.get(search.trial(number))
        return as_optuna_trial(run.record, self._folder.searches[search].space) if run else None

    def update(self, search: SearchId) -> None:
        """Add a search's new trials in order, so that Optuna's numbers are the study's."""
        while trial := self._trial(search, self._counts[search]):
            self._studies[search].add_trial(trial)
            self._counts[search] += 1
