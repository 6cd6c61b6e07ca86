"""This stage measures how much context each model uses, and how far the text's structure goes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from study.records import CORPUS, RunId
from study.stages.stage import Outline, Planned, Stage

if TYPE_CHECKING:
    from study.stages.work import Work


class Probes(Stage):
    """Each run probes one model on validation text, or the training text itself."""

    cost = 0.4

    def plan(self, outline: Outline, setting: str) -> Planned:
        """Use each model's first final in one setting: by default, on running text only."""
        if outline.config.get("probes", setting == "static") and outline.is_illustrated(setting):
            for model, entry in outline.study["models"].items():
                if entry.get("own_tokeniser"):  # a probe counts distances in the study's tokens
                    continue
                for final in outline.usable_finals(setting, model)[:1]:
                    yield final._replace(stage="probes"), (final,)
            yield RunId("probes", setting, CORPUS), ()

    def run(self, work: Work) -> None:
        """Store the loss or the mutual information at each distance."""
        from corpora.measures.mutual_information import information_by_distance
        from models.batching.running_text import is_running_text
        from models.tasks.context_probe import probe_context

        data, seed = work.data.without_test(), work.job.seed
        if work.job.id.model == CORPUS:
            columns = information_by_distance(data.train, is_running_text(data), seed)
            work.add_table("information", columns)
        else:
            work.add_table("context", probe_context(work.trained_model(), data, seed))
