import pytest
from summaries import summarize

import telo_abi as telo


def test_it_summarizes(kernel):
    summary = kernel.start(summarize).invoke({"numbers": [1, 2, 6]})
    assert summary == {"count": 3, "mean": 3, "median": 2}


def test_no_numbers_is_a_coded_error(kernel):
    with pytest.raises(telo.Error, match="ERR_EMPTY"):
        kernel.start(summarize).invoke({"numbers": []})
