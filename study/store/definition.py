"""A study's definition, with its stored text, decides all of its results.

These types are what `study.json` holds, and docs/folder.md explains every key. The configuration's
tables are also those of the user's TOML file.
"""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    FiniteFloat,
    PlainSerializer,
    Tag,
    model_validator,
)

from corpora.options import CorpusOptions
from corpora.splits.schedule import MOST_NETWORK_CUTOFFS, Schedule
from study.store.ids import RECURSIVE, SETTINGS, ModelName, SearchId

MAX_TRIALS, MAX_SEEDS = 1_000, 100

# A model declares its own keys, so a recipe has no fixed ones. Its values are flat and JSON-ready.
Recipe = dict[str, Any]
Params = dict[str, Any]  # the searched values of one trial
# A network is trained step by step. The other two are estimators, which are fitted in one go.
Kind = Literal["network", "counts", "classifier"]
ConfigKey = tuple[str, ...]  # such as ("network", "units")


class Table(BaseModel):
    """A table cannot be changed, and refuses a key that it does not know."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    def replace(self, **changes: Any) -> Self:
        """Copy the table with some values changed."""
        return self.model_copy(update=changes)


class Network(Table):
    """This table gives every model the same size and length of training."""

    units: int = Field(gt=0)
    layers: int = Field(gt=0)
    tokens_per_step: int = Field(gt=0)
    epochs: int | None = Field(default=None, gt=0)
    steps: int | None = Field(default=None, gt=0)
    parameters: int | None = Field(default=None, gt=0)  # if given, it decides each model's units

    @model_validator(mode="after")
    def _one_length(self) -> Self:
        if self.epochs and self.steps:
            raise ValueError("give epochs or steps, not both")
        return self


class SearchOptions(Table):
    """This table says how trials are chosen, judged and pruned."""

    lag: int = Field(gt=0)  # so many trials of one search can run at once
    prune: bool = True
    sampler: str = "guided"
    objective: str = "micro_ppl"  # the validation metric that ranks the complete trials


class GivenRange(Table):
    """This is the range of one key, as the user gives it in a `[space]` table."""

    low: FiniteFloat
    high: FiniteFloat
    log: bool = False

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low >= self.high:
            raise ValueError("low must be below high")
        if self.log and self.low <= 0:
            raise ValueError("a log range must lie above 0")
        return self


# The user gives a searched key a range or a list of choices. An error has such a tag in its path.
RANGE_TAG, CHOICES_TAG = "<range>", "<choices>"
GivenBounds = Annotated[
    Annotated[GivenRange, Tag(RANGE_TAG)] | Annotated[list[Any], Tag(CHOICES_TAG)],
    Discriminator(lambda value: CHOICES_TAG if isinstance(value, list) else RANGE_TAG),
]


def _known_setting(name: str) -> str:
    if name not in SETTINGS:
        raise ValueError(f"{name!r} is unknown; choose from {', '.join(SETTINGS)}")
    return name


class Config(Table):
    """A configuration holds what the user chose, and what a budget chose for the rest."""

    budget: str
    time_limit: str | None = None  # that the sizes below were chosen for
    models: list[str] = Field(min_length=1)  # in a definition, only those that are trained
    classifiers: list[str] = []  # that read the texts themselves, and no model's features
    settings: list[Annotated[str, AfterValidator(_known_setting)]] = Field(min_length=1)
    trials: int = Field(ge=0, le=MAX_TRIALS)  # in each search
    seeds: int = Field(gt=0, le=MAX_SEEDS)  # on which each winner is retrained
    seed: int = Field(default=0, ge=0, lt=2**32)  # from which every other seed is derived
    probes: bool | None = None  # by default, on running text only
    softmax: Literal["tied", "adaptive"] = "tied"  # of the models that bring no output layer
    optimiser: Literal["adam", "adamw"] = "adam"  # of the models that bring none
    corpus: CorpusOptions
    network: Network
    search: SearchOptions
    recipe: dict[str, Recipe] = {}  # fixed values, by model or for "all"
    space: dict[str, dict[str, GivenBounds]] = {}  # searched keys, likewise


class Pretraining(Table):
    """This entry says where a pretrained model's weights come from."""

    source: str  # a name on the Hugging Face Hub, or a folder
    revision: str
    cutoff: str | None  # the last day that its pretraining text may come from, if that is known


class ModelEntry(Table):
    """This entry holds the traits of a model that planning and reporting need without torch."""

    title: str
    adapts: bool  # whether it has a -F model
    skip_gram: bool  # whether it is classified on skip-gram vectors
    base: str | None = None  # the model that it is a named variant of
    variants: list[str] = []  # the update methods that were asked for, such as "cache"
    code: str | None = None  # the fingerprint of a user's own source code
    own_tokeniser: bool = False
    pretrained: Pretraining | None = None
    kind: Kind = "network"
    is_random: bool = True  # or else one run stands for all seeds
    embeds: bool = False  # whether a classifier's texts are turned into vectors once

    @property
    def is_network(self) -> bool:
        return self.kind == "network"

    @property
    def is_classifier(self) -> bool:
        return self.kind == "classifier"


class Range(Table):
    """A search draws a key from this range."""

    low: int | float
    high: int | float
    log: bool = False
    whole: bool = False  # whether it holds whole numbers only

    @property
    def is_discrete(self) -> bool:
        return self.whole

    def holds(self, value: Any) -> bool:
        kinds = (int,) if self.whole else (int, float)
        return type(value) in kinds and self.low <= value <= self.high

    def nearest(self, value: Any) -> Any:
        """Return a value that the range holds as it is, or else the nearer end."""
        return min(max(value, self.low), self.high)


class Choices(Table):
    """A search draws a key from this list."""

    choices: list[Any]

    @property
    def is_discrete(self) -> bool:
        return True

    def holds(self, value: Any) -> bool:
        return value in self.choices

    def nearest(self, value: Any) -> Any:
        """Return a value that is listed as it is, or else the first choice."""
        return value if self.holds(value) else self.choices[0]


Bounds = Range | Choices
Space = dict[str, Bounds]


class Search(Table):
    """A search has a recipe to start from, and the bounds of each key that it varies."""

    recipe: Recipe
    space: Space
    dropouts: dict[str, float] = {}  # the published rates that `dropout_strength` moves together
    parts: list[str] = []  # the searched keys that choose parts of the toolbox
    recipes: dict[str, Recipe] = {}  # for each combination of those parts, as "tied/adam"
    scaled: list[str] = []  # the keys that are searched as a factor on a part's own value
    start: Params | None = None  # an earlier study's winning values, which trial 0 tries
    objective: str | None = None  # an estimator's, which the study's may not suit


_StoredSearchId = Annotated[
    SearchId,
    BeforeValidator(lambda name: name.split("/") if isinstance(name, str) else name),
    PlainSerializer(str),
]


class Definition(Table):
    """A study goes on from its definition alone, whatever the defaults have since become."""

    name: str
    config: Config
    chosen: list[ConfigKey] = []  # the keys of `config` that the user gave
    models: dict[str, ModelEntry]
    searches: dict[_StoredSearchId, Search]
    unlabelled: dict[str, str] = {}  # for a setting whose labels cannot be classified, the reason
    schedule: Schedule | None = None  # of the staleness setting
    started_from: str | None = None  # the study whose winners the searches start from
    exports: list[_StoredSearchId] = []  # those whose winners are also trained on every period
    files: dict[str, str] = {}  # the checksum of each file under `data/`

    def search(self, setting: str, model: str) -> Search:
        return self.searches[SearchId(setting, model)]

    def of_kind(self, *kinds: Kind) -> list[str]:
        """List the models of some kinds, the floors included."""
        return [name for name, entry in self.models.items() if entry.kind in kinds]

    def is_network(self, model: str) -> bool:
        """Say whether a name is that of one of the networks, or of one that is updated."""
        entry = self.models.get(ModelName(model).parent)
        return entry is not None and entry.is_network

    @property
    def network_searches(self) -> dict[SearchId, Search]:
        return {key: search for key, search in self.searches.items() if self.is_network(key.model)}

    def trial_count(self, search: SearchId) -> int:
        """Count a search's trials. An estimator that has nothing to vary has none."""
        if self.is_network(search.model):
            return self.config.trials
        return self.config.trials if search in self.searches and self.searches[search].space else 0

    def objective(self, search: SearchId) -> str:
        """Name the validation metric that ranks a search's trials."""
        return self.searches[search].objective or self.config.search.objective

    def seeds(self, model: str) -> list[int | None]:
        """List the seeds of a model's runs: None alone, if it has no randomness."""
        return [*range(self.config.seeds)] if self.models[model].is_random else [None]

    def cutoffs(self, model: str) -> list[int]:
        """List the cut-offs at which a model is trained. A network, being slow, has the latest."""
        cutoffs = self.staleness_schedule.cutoffs
        return cutoffs[-MOST_NETWORK_CUTOFFS:] if self.is_network(model) else cutoffs

    @property
    def staleness_schedule(self) -> Schedule:
        """Give the schedule of a study that has the staleness setting."""
        assert self.schedule is not None
        return self.schedule

    def pretraining(self, model: str) -> Pretraining:
        """Say where the weights of a pretrained model, or of its parent, come from."""
        pretrained = self.models[ModelName(model).parent].pretrained
        assert pretrained is not None
        return pretrained

    def base_model(self, model: str) -> str:
        """Name the built-in model or `package:Class` that one of the models is made from."""
        parent = ModelName(model).parent
        return self.models[parent].base or parent

    def variants_of(self, model: str) -> list[ModelName]:
        """Name the updated models, such as `lstm+cache`, that the user asked for beside `model`."""
        return [ModelName(model).updated_by(method) for method in self.models[model].variants]

    def followers(self, setting: str, model: str) -> list[ModelName]:
        """Name every updated model that a setting makes of a trained one, its -F model first."""
        followers = []
        if setting == "prediction" and self.models[model].adapts:
            followers.append(ModelName(model).updated_by(RECURSIVE))
        if setting in ("prediction", "static"):
            followers += self.variants_of(model)
        return followers

    @property
    def named_models(self) -> list[str]:
        """List the models as `--models` would name them."""
        trained = self.config.models
        return [*trained, *(name for model in trained for name in self.variants_of(model))]

    def config_values(self) -> dict[str, Any]:
        """Give the configuration as the plain tables of a TOML file."""
        values = self.config.model_dump(mode="json", exclude_none=True)
        return values | {"models": list(map(str, self.named_models))}
