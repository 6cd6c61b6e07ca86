"""This module says which searched keys mattered."""

from collections.abc import Sequence

from study.search.space import Floats
from study.store.definition import Space
from study.store.runs import Record


def importances(space: Space, trials: Sequence[Record], losses: Floats) -> dict[str, float]:
    """Give each key's share in what sets the better half of the trials apart."""
    # Optuna is slow to import, and a report on a small study does not need it.
    from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances

    from study.search.optuna_study import study_of

    evaluator = PedAnovaImportanceEvaluator(target_quantile=0.5)
    return get_param_importances(study_of(space, trials, losses), evaluator=evaluator)
