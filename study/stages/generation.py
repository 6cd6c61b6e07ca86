"""This stage shows what each model writes, and which words it favours, at every timestep."""

from __future__ import annotations

from typing import TYPE_CHECKING

from study.stages.stage import Outline, Planned, Stage

if TYPE_CHECKING:
    from study.stages.work import Work


class Generation(Stage):
    """Each run completes some opening words by beam search, and finds the drifting words."""

    cost = 0.05

    def plan(self, outline: Outline, setting: str) -> Planned:
        """Use each model's first final, in one setting of dated text."""
        if setting != "static" and outline.is_illustrated(setting):
            for model in outline.config["models"]:
                for final in outline.usable_finals(setting, model)[:1]:
                    yield final._replace(stage="generation"), (final,)

    def run(self, work: Work) -> None:
        """Store the generated texts and the words' probabilities through time."""
        from models.tasks.generation import generate_table
        from models.tasks.word_trends import word_trends

        model = work.trained_model()
        work.add_table("generations", generate_table(model, work.data))
        work.add_table("words", word_trends(model, work.data))
