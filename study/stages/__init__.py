"""A study is a series of stages. To add one, subclass `Stage` and list it here."""

from study.stages.classification import Classification
from study.stages.generation import Generation
from study.stages.policies import Policies
from study.stages.probes import Probes
from study.stages.stage import Stage
from study.stages.staleness import Cutoffs, Retraining
from study.stages.training import Finals, Search
from study.stages.updating import Updating

# A stage may need the runs of those above it.
STAGES: dict[str, Stage] = {
    "search": Search(),
    "finals": Finals(),
    "recursive": Updating(),
    "classification": Classification(),
    "generation": Generation(),
    "probes": Probes(),
    "cutoffs": Cutoffs(),
    "policies": Policies(),
    "retraining": Retraining(),
}
