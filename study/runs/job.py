"""A job holds all that a worker needs for one run, since a worker never sees the study folder."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from study.search.pruning import is_hopeless
from study.store.definition import Definition, Kind, Params, Recipe
from study.store.ids import RunId
from study.store.runs import Check, Record


@dataclass
class Job:
    id: RunId
    definition: Definition
    seed: int
    recipe: Recipe = field(default_factory=dict)
    params: Params = field(default_factory=dict)  # the recipe's searched values
    needs: list[Record] = field(default_factory=list)  # of the runs that it needs, but no trials
    # Only a trial has these two.
    pruning_limits: list[float] = field(default_factory=list)
    proven_recipe: Recipe | None = None  # of an earlier trial that was complete
    # These are added as the run starts.
    files: dict[str, bytes] = field(default_factory=dict)  # those that its stage `reads`
    checkpoint: bytes | None = None
    last_attempt: bool = False

    @property
    def base(self) -> str:
        """Name the built-in model or `package:Class` that is run."""
        return self.definition.base_model(self.id.model)

    @property
    def kind(self) -> Kind | None:
        """Give the kind of the model that is run, if the run is about one."""
        entry = self.definition.models.get(self.id.parent)
        return entry.kind if entry else None

    def is_pruned_at(self, curve: Sequence[Check]) -> bool:
        """Say whether the run should stop after the latest check of its learning curve."""
        return is_hopeless(curve, self.pruning_limits)
