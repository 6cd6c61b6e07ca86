import pytest

from corpora.readers.contents import Contents

PHRASES = [f"word{n} and more" for n in range(200)]
SINGLE_WORDS = [f"word{n}" for n in range(300)]


@pytest.mark.parametrize("gap", ["", "N/A", None, [{"key": "value"}]])
def test_a_column_is_judged_by_its_first_200_distinct_values(gap):
    repeats = [cell for phrase in PHRASES[:100] for cell in (phrase, f" {phrase} ", gap)]
    assert Contents("title", repeats + PHRASES + SINGLE_WORDS).words == 3
    assert Contents("title", repeats + SINGLE_WORDS).words == 2
