"""A stream of CSV in and a stream of Parquet out, with one row group in memory at a time."""

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

import telo_abi as telo


@dataclass
class ConverterConfig:
    # Nothing is inferred: a stream cannot be read again when a late row disproves a guess.
    columns: dict[str, Literal["string", "int64", "float64", "bool", "date32"]] = field(
        default_factory=dict
    )
    delimiter: Literal[",", ";", "\t", "|"] = ","
    rows_per_group: int = 50_000

    def __post_init__(self) -> None:
        if self.rows_per_group < 1:
            raise ValueError("rowsPerGroup must be 1 or more")


@dataclass
class Inputs:
    csv: telo.Stream


class Row(NamedTuple):
    line: int
    cells: list[str]


@telo.controller
@dataclass
class Converter:
    config: ConverterConfig

    def invoke(self, inputs: Inputs) -> dict[str, telo.Stream]:
        return {"parquet": telo.Stream(self.convert(inputs.csv))}

    def convert(self, source: telo.Stream) -> Iterator[bytes]:
        rows = read_rows(source, self.config.delimiter)
        schema = self.schema_of(next(rows, Row(1, [])))
        written = io.BytesIO()
        with pq.ParquetWriter(written, schema) as writer:
            while group := list(islice(rows, self.config.rows_per_group)):
                writer.write_table(table_of(group, schema))
                yield written.getvalue()
                written.seek(0)
                written.truncate()
        yield written.getvalue()

    def schema_of(self, header: Row) -> Any:
        names, types = header.cells, self.config.columns
        if not names or len(set(names)) < len(names):
            raise broken(header.line, "expected a header that names each column once")
        if missing := types.keys() - set(names):
            raise broken(header.line, f"no column {min(missing)!r} among {names}")
        return pa.schema([(name, types.get(name, "string")) for name in names])


def broken(line: int, reason: str) -> telo.Error:
    # A stream's failure carries a code and a message, but no data.
    return telo.Error("ERR_CSV_INVALID", f"line {line}: {reason}")


def read_rows(source: telo.Stream, delimiter: str) -> Iterator[Row]:
    # Bad bytes are let through here so that the row that holds them can be named.
    text = io.TextIOWrapper(source.open(), "utf-8-sig", "surrogateescape", newline="")
    # pyarrow's own reader would take an unclosed quote as one cell that runs to the end.
    reader = csv.reader(text, delimiter=delimiter, strict=True)
    line = 1
    try:
        for cells in reader:
            "".join(cells).encode()
            if cells:
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise broken(line, f"{error}; check this row's quotes") from None
    except UnicodeEncodeError:
        raise broken(line, "this is not UTF-8; save the file as UTF-8") from None


def table_of(rows: list[Row], schema: Any) -> Any:
    width = len(schema)
    for row in rows:
        if len(row.cells) != width:
            raise broken(row.line, f"expected {width} cells, found {len(row.cells)}")
    try:
        columns = zip(*(row.cells for row in rows), strict=True)
        return pa.table(list(map(array_of, columns, schema.types)), schema=schema)
    except pa.ArrowInvalid:
        # Arrow does not say which row it refused.
        for row in rows:
            for cell, column in zip(row.cells, schema, strict=True):
                try:
                    array_of([cell], column.type)
                except pa.ArrowInvalid:
                    reason = f"{cell!r} in column {column.name!r} is not {column.type}"
                    raise broken(row.line, reason) from None
        raise


def array_of(cells: Sequence[str], kind: Any) -> Any:
    return pa.array([cell or None for cell in cells], pa.string()).cast(kind)
