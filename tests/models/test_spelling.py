import math

import pytest

from corpora.text.tokeniser import Tokeniser
from models.spelling import EDGE, SYMBOLS, Spelling
from tests.planted import VOCABULARY


@pytest.mark.parametrize("context", [(EDGE, EDGE), tuple(b"er"), tuple(b"zr"), tuple(b"zz")])
def test_the_next_symbols_probabilities_sum_to_one(context):
    spelling = Spelling(VOCABULARY)
    assert sum(spelling.probability(context, s) for s in range(SYMBOLS)) == pytest.approx(1)


def test_a_loss_is_as_worked_out_on_paper():
    # "ab" shows three symbols once each, and one symbol once after each longer context.
    alone = (1 + 3 / SYMBOLS) / 6
    unseen_after_two = alone / 4
    seen_after_two = (1 + (1 + alone) / 2) / 2
    expected = -math.log(seen_after_two * unseen_after_two)  # "a", and then the end
    assert Spelling(["<unk>", "<eos>", "ab"]).loss("a") == pytest.approx(expected)


def test_only_scored_unknown_words_pay_and_likely_ones_pay_less():
    spelling = Spelling(VOCABULARY)
    texts = Tokeniser(pretokenised=True)(["xq the <unk>", "the fjorded xq amberdish xq", "the"])
    xq, amberdish = spelling.loss("xq"), spelling.loss("amberdish")
    assert spelling.unknown_losses(texts, 1) == pytest.approx([0, 2 * xq + amberdish, 0])
    assert spelling.unknown_losses(texts, 0)[0] == pytest.approx(xq)
    assert amberdish < spelling.loss("hsidrebma") < spelling.loss("猫猫猫")
