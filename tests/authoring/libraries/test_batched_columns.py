"""A batched handler may return a library's column."""

import numpy
import pandas
import polars
import pyarrow

import telo_abi as telo


def columns():
    waits = [telo.Duration(0, 1500), None]
    yield pandas.Series(["spam", None], dtype="category"), ["spam", None]
    yield pandas.Series([1.5, None], index=["b", "a"]), [1.5, None]
    yield pandas.Series([2**60 + 1, None], dtype="Int64"), [2**60 + 1, None]
    yield pandas.to_timedelta([1500, None]), waits
    yield polars.Series([1500, None]).cast(polars.Duration("ns")), waits
    yield pyarrow.array([1500, None], pyarrow.duration("ns")), waits
    yield numpy.ma.array([1, 2], mask=[False, True]), [1, None]
    yield numpy.eye(2), [[1.0, 0.0], [0.0, 1.0]]


def test_a_column_of_results_gives_what_sending_it_would(kernel):
    cases = list(columns())

    @telo.controller
    class Model:
        @telo.batched(max_size=2, max_wait=10)
        def invoke(self, inputs):
            return cases[inputs[0]][0]

    model = kernel.start(Model)
    for number, (_, expected) in enumerate(cases):
        assert [each.result() for each in [model.begin(number), model.begin(number)]] == expected
