"""These runs show what a trained model has learnt: what it writes, and what context it uses."""

from corpora.measures.mutual_information import information_by_distance
from models.batching.running_text import is_running_text
from models.tasks.context_probe import probe_context
from models.tasks.generation import generate_table
from models.tasks.word_trends import word_trends
from study.runs.work import Work
from study.store.ids import CORPUS


def run_generation(work: Work) -> None:
    """Complete some opening words by beam search, and follow words' probabilities through time."""
    model = work.trained_model()
    work.add_table("generations", generate_table(model, work.data))
    work.add_table("words", word_trends(model, work.data))


def run_probe(work: Work) -> None:
    """Store a model's validation loss, or the text's mutual information, at each distance."""
    data, seed = work.data.without_test(), work.job.seed
    if work.job.id.model == CORPUS:
        columns = information_by_distance(data.train, is_running_text(data), seed)
        work.add_table("information", columns)
    else:
        work.add_table("context", probe_context(work.trained_model(), data, seed))
