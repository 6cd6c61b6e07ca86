from itertools import islice

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from corpora.dataset import Documents
from models.batching.batches import Epoch, batch_count, ordered_batches, shuffled_batches
from tests.models.building import CPU


def numbered(lengths):
    """Every word is different, so a token says where it came from."""
    words = iter(range(2, 2 + sum(lengths)))
    return Documents.from_lists([list(islice(words, n)) for n in lengths], np.arange(len(lengths)))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.integers(1, 40), min_size=1, max_size=60), st.integers(1, 300))
def test_an_epoch_lays_out_every_token_once_with_a_gap_between_documents(lengths, size):
    documents = numbered(lengths)
    batches = list(Epoch(documents, np.arange(len(lengths)), size, CPU))
    assert len(batches) == batch_count(documents, size)
    words, targets, timesteps = np.concatenate([batch.host[:3] for batch in batches], axis=1)
    assert words.tolist() == list(range(2, 2 + sum(lengths)))
    assert targets.tolist() == np.delete(documents.tokens, documents.offsets[:-1]).tolist()
    assert timesteps.tolist() == np.repeat(np.arange(len(lengths)), lengths).tolist()
    for batch in batches:
        grid = np.full(batch.columns * batch.rows, -1)
        grid[batch.cells.numpy()] = batch.host_owners
        assert (grid >= 0).sum() == len(batch) > 0
        grid = grid.reshape(batch.columns, batch.rows)
        assert ((grid[1:] == grid[:-1]) | (grid[1:] < 0) | (grid[:-1] < 0)).all()
        assert (np.diff(batch.cells)[np.diff(batch.host_owners) == 0] == batch.rows).all()


def test_grids_are_mostly_real_tokens_and_batches_near_their_budget():
    lengths = 1 + np.random.default_rng(0).gamma(3, 9, 2000).astype(int)
    batches = list(Epoch(numbered(lengths.tolist()), np.arange(2000), 1500, CPU))
    assert lengths.sum() / sum(batch.rows * batch.columns for batch in batches) > 0.9
    assert all(abs(len(batch) - 1500) < 30 + lengths.max() for batch in batches)


def test_epochs_are_reshuffled_and_can_start_anywhere():
    def stream(seed, start, count):
        batches = shuffled_batches(numbered([3] * 20), 15, seed, CPU, start)
        return [batch.host_words.tolist() for batch in islice(batches, count)]

    whole = stream(0, 0, 10)
    assert whole[:4] != whole[4:8]
    assert stream(0, 7, 3) == whole[7:]
    assert stream(1, 0, 10) != whole


def test_scoring_batches_stay_small_however_many_documents_there_are():
    batches = list(ordered_batches(numbered([2] * 45_000), CPU))
    assert max(map(len, batches)) <= 1026
    assert np.concatenate([b.host_words for b in batches]).tolist() == list(range(2, 90_002))
    assert list(ordered_batches(numbered([]), CPU)) == []
