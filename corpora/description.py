"""A description says what was read and how it was prepared. A study stores it as `corpus.json`."""

from typing import Any, NotRequired, TypedDict


class DescribedPeriod(TypedDict):
    label: str  # such as 2013Q2
    start: str | None  # its first day, unless the corpus has step numbers for dates
    documents: int


class DescribedSetting(TypedDict):
    """The counts and shares here are by split: train, valid and test."""

    train_timesteps: int
    vocabulary: int
    documents: dict[str, int]
    tokens: dict[str, int]
    repeated: dict[str, int]  # held-out documents whose text is in training too
    unknown_rate: list[float | None]  # by timestep
    unknown_share: dict[str, float] | None  # None if it was not counted
    unigram_perplexity: float  # of the test text
    labels: list[str]
    fingerprint: str  # of all that a model is given


class Description(TypedDict):
    name: str
    builtin: str | None
    source: str
    original_source: bool  # whether a built-in corpus was read from its own files
    credit: str | None
    columns: dict[str, Any]  # by role
    tokeniser: dict[str, bool]
    fingerprint: str  # of the documents as they were read
    documents_read: int  # that are left after dropping
    documents: int  # that are left after sampling
    dropped: dict[str, int]  # by reason
    notes: list[str]
    period: str
    timeline: list[DescribedPeriod]
    timesteps: list[int]  # the documents in each
    labels: list[str]
    multi_label: bool
    no_labels_reason: str | None
    scores_ends: bool  # whether a document's end token is scored
    shuffle_dates: bool
    equal_timesteps: bool
    rewind: NotRequired[int]
    subwords: NotRequired[int]
    settings: dict[str, DescribedSetting]
