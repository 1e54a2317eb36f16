import io
import itertools
import threading
from datetime import date
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from csv_to_parquet import Converter

import telo_abi as telo
from telo_abi.testing import Kernel


def output(converter, source):
    return converter.invoke({"csv": telo.Stream(source)})["parquet"]


def rows(converter, source):
    return pq.read_table(io.BytesIO(output(converter, source).sync.read())).to_pylist()


def test_declared_columns_are_typed_and_the_rest_stay_text(kernel):
    columns = {"n": "int64", "price": "float64", "paid": "bool", "day": "date32"}
    with Kernel(kernel.carrier, source=Path(__file__).parents[1]) as project:
        converter = project.start("Converter", columns=columns)
        assert rows(converter, "zip,n,price,paid,day\n00123,2,1.5,true,2030-01-31\n,,,,\n") == [
            {"zip": "00123", "n": 2, "price": 1.5, "paid": True, "day": date(2030, 1, 31)},
            dict.fromkeys(["zip", *columns]),
        ]
        project.assert_clean()


def test_a_spreadsheets_export_arriving_a_byte_at_a_time(kernel):
    data = '\ufeffprénom;note\r\nZoë;"one;\r\n""two"""\r\n\r\n'.encode()
    converter = kernel.start(Converter, delimiter=";")
    pieces = [bytes([byte]) for byte in data]
    assert rows(converter, pieces) == [{"prénom": "Zoë", "note": 'one;\r\n"two"'}]


def test_a_header_alone_is_an_empty_table(kernel):
    assert rows(kernel.start(Converter), b"a,b\n") == []


def test_many_row_groups_pass_under_tiny_credit(kernel):
    kernel.credit = 256
    converter = kernel.start(Converter, columns={"n": "int64"}, rowsPerGroup=100)
    source = "n\n" + "".join(f"{number}\n" for number in range(1000))
    file = pq.ParquetFile(io.BytesIO(output(converter, source).sync.read()))
    assert file.num_row_groups == 10
    assert file.read()["n"].to_pylist() == list(range(1000))


def test_output_starts_before_the_input_ends_and_a_reader_that_leaves_stops_it(kernel):
    stopped = threading.Event()

    def endless():
        try:
            yield b"n\n"
            yield from itertools.repeat(b"1\n" * 1000)
        finally:
            stopped.set()

    with output(kernel.start(Converter, rowsPerGroup=1000), endless()) as parquet:
        assert parquet.open().read(4) == b"PAR1"
    assert stopped.wait(30)
    kernel.assert_clean()


BROKEN = {
    "short row": (b"n,note\n1,a\n2\n", 3, "expected 2 cells, found 1"),
    "after a quoted newline": (b'n,note\n1,"a\nb"\n\n2,b,c\n', 5, "expected 2 cells, found 3"),
    "unclosed quote": (b'n,note\n1,"a\n2,b\n', 2, "quotes"),
    "late change of type": (b"n,note\n" + b"1,a\n" * 500 + b"n/a,b\n", 502, "'n/a' in column 'n'"),
    "latin-1": ("n,note\n1,a\n2,café\n".encode("latin-1"), 3, "not UTF-8"),
    "another delimiter": (b"n;note\n1;a\n", 1, "no column 'n'"),
    "repeated column": (b"n,n\n1,2\n", 1, "each column once"),
    "empty": (b"", 1, "expected a header"),
}


@pytest.mark.parametrize(("data", "line", "reason"), BROKEN.values(), ids=BROKEN)
def test_broken_csv_fails_the_stream_with_the_rows_line(kernel, data, line, reason):
    converter = kernel.start(Converter, columns={"n": "int64"}, rowsPerGroup=100)
    parquet = output(converter, data)
    with pytest.raises(telo.Error, match=f"line {line}: .*{reason}") as raised:
        parquet.sync.read()
    assert raised.value.code == "ERR_CSV_INVALID"
    kernel.assert_clean()


def test_an_input_that_is_cut_short_fails_the_output(kernel):
    def upload():
        yield b"n\n1\n"
        raise telo.Error("ERR_UPLOAD", "the connection dropped")

    with pytest.raises(telo.Error, match="the connection dropped"):
        rows(kernel.start(Converter), upload())
    kernel.assert_clean()
