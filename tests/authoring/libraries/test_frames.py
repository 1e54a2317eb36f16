import subprocess
import sys
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pandas
import polars
import pyarrow
import pydantic
import pytest
import sqlalchemy
import sqlmodel
from sqlalchemy import orm

import telo_abi as telo
from tests.values.crossing import load, refusal, send, unsendable

TABLES = [pandas.DataFrame, polars.DataFrame, pyarrow.Table, pyarrow.RecordBatch]
AT, FOR = telo.Timestamp(1_700_000_000, 123_456_789), telo.Duration(-1, -1)
RECORDS = [
    {"at": AT, "big": 2**53 + 1, "for": FOR, "ok": True, "tags": ["a"], "the_name": "a", "x": 1.5},
    dict.fromkeys(["at", "big", "for", "ok", "tags", "the_name", "x"]),
]


@pytest.mark.parametrize("kind", TABLES)
def test_a_table_crosses_as_records(kernel, kind):
    def relay(inputs):
        assert isinstance(inputs, kind) and inputs.shape[0] in (0, 2)
        return {"rows": inputs}

    relay.__annotations__ = {"inputs": kind}
    resource = kernel.start(telo.controller(relay))
    assert repr(resource.invoke(RECORDS)) == repr({"rows": RECORDS})
    assert resource.invoke([]) == {"rows": []}


@pytest.mark.parametrize("kind", TABLES)
def test_every_records_keys_are_columns(kind):
    sent = [{"a": 1, "in": {"p": 1.0}}, {"a": 1.5, "b": "x", "in": {"p": 1.0, "q": 2.0}}]
    first, second = send(load(kind, sent))
    assert (first["a"], first["b"], second) == (1.0, None, sent[1])
    far = [{"at": telo.Timestamp(253_402_300_799)}]
    assert send(load(kind, far)) == far
    assert refusal(kind, [{}, 1]).path == "/1"


@pytest.mark.parametrize("kind", TABLES[1:])
def test_a_column_of_mixed_types_is_refused(kind):
    reason = refusal(kind, [{"a": 1.0}, {"a": "hunter2"}]).reason
    assert "'a'" in reason and "hunter2" not in reason


@pytest.mark.parametrize("make", [pandas.DataFrame, polars.DataFrame, pyarrow.table])
def test_a_columns_type_is_as_good_as_a_hint(make):
    table = make({"day": [date(2026, 2, 28)], "sum": [Decimal("10.10")]})
    assert send(table) == [{"day": "2026-02-28", "sum": "10.10"}]


def test_series_are_lists():
    for make in (
        pandas.Series,
        polars.Series,
        pyarrow.array,
        lambda it: pyarrow.chunked_array([it]),
    ):
        assert send(make([1.5, None])) == [1.5, None]
    nested = polars.Series([[1]]).cast(polars.List(polars.Datetime("ns", "UTC")))
    assert send(nested) == [[telo.Timestamp(0, 1)]]


def test_pandas_scalars():
    at, length = (
        pandas.Timestamp(AT.total_nanos, tz="Asia/Tokyo"),
        pandas.Timedelta(FOR.total_nanos),
    )
    assert send([pandas.NaT, pandas.NA, at, length]) == [None, None, AT, FOR]
    assert load(tuple[pandas.Timestamp, pandas.Timedelta], [AT, FOR]) == (at, length)
    naive = unsendable(pandas.DataFrame({"at": pandas.to_datetime(["2026-01-01"])}))
    assert naive.path == "/0/at" and "naive" in naive.reason


def test_an_index_that_says_something_is_kept():
    frame = pandas.DataFrame({"city": ["a", "b", "a"], "n": [1, 2, 3]})
    sums = [{"city": "a", "n": 4}, {"city": "b", "n": 2}]
    assert send(frame.groupby("city").sum()) == send(frame.groupby("city")["n"].sum()) == sums
    assert send(frame[frame.n == 2]) == send(frame.set_index("city", drop=False)[1:2]) == sums[1:]
    assert send(frame.describe())[0] == {"index": "count", "n": 3.0}
    assert "two columns" in unsendable(frame[["n", "n"]]).reason
    assert "levels" in unsendable(frame.groupby("city").agg(["min", "max"])).reason


class Base(orm.DeclarativeBase):
    pass


class Sale(Base):
    __tablename__ = "sale"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    sold_on: orm.Mapped[date]


def test_sqlalchemy_rows():
    engine = sqlalchemy.create_engine("sqlite://")
    Base.metadata.create_all(engine)
    with orm.Session(engine) as session:
        session.add(Sale(id=1, sold_on=date(2026, 2, 28)))
        query = sqlalchemy.select(Sale.id, Sale.sold_on)
        rows = [{"id": 1, "sold_on": "2026-02-28"}]
        assert send(session.execute(query).all()) == rows
        assert send(session.execute(query).mappings().all()) == rows
        assert send(session.get(Sale, 1)) == {"id": 1, "soldOn": "2026-02-28"}
        twice = session.execute(sqlalchemy.text("select 1 as a, 2 as a")).one()
        assert "two columns" in unsendable(twice).reason
    engine.dispose()


def test_one_library_brings_in_no_other():
    source = (
        "import sys, polars; from tests.values.crossing import send;"
        "send(polars.DataFrame({'a': [1]}));"
        "assert not {'pandas', 'pyarrow', 'sqlalchemy', 'pydantic', 'msgspec'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", source], check=True, timeout=100)


@pytest.mark.parametrize("kind", [polars.DataFrame, pyarrow.Table])
def test_a_nested_column_takes_its_type_from_every_row(kind):
    rows = [
        {"items": [{"sku": "a"}], "sizes": [1], "meta": None, "none": []},
        {"items": [{"sku": "b", "off": 3.0}], "sizes": [2.5], "meta": {"x": [[1]]}, "none": None},
    ]
    expected = [rows[0] | {"items": [{"sku": "a", "off": None}], "sizes": [1.0]}, rows[1]]
    assert send(load(kind, rows)) == expected
    assert "fit no one type" in refusal(kind, [{"a": {"x": 1.0}}, {"a": {"x": "s"}}]).reason


def test_a_time_inside_a_polars_column_keeps_its_nanoseconds():
    rows = [{"event": {"at": AT, "waits": [FOR, None]}}, {"event": None}]
    assert send(load(polars.DataFrame, rows)) == rows


class HeroBase(sqlmodel.SQLModel):
    real_name: str
    age: int = sqlmodel.Field(default=0, ge=0)


class Hero(HeroBase, table=True):
    id: int | None = sqlmodel.Field(default=None, primary_key=True)

    def model_post_init(self, context):
        self.real_name = self.real_name.lower()


class Team(pydantic.BaseModel):
    leader: HeroBase


def test_an_sqlmodel_row_is_validated_and_is_whole_after_a_commit():
    assert refusal(Hero, {"realName": "a", "age": -3.0}).path == "/age"
    assert "missing" in refusal(Hero, {}).reason
    engine = sqlalchemy.create_engine("sqlite://")
    Hero.metadata.create_all(engine)
    with sqlmodel.Session(engine) as session:
        session.add(hero := load(Hero, {"realName": "A", "age": 3.0}))
        session.commit()
        assert send(hero) == {"id": 1, "realName": "a", "age": 3}
        session.commit()
        assert send(hero, HeroBase) == {"realName": "a", "age": 3}
        session.commit()
        assert send(Team(leader=hero)) == {"leader": {"realName": "a", "age": 3}}
    engine.dispose()


class Mapped(orm.MappedAsDataclass, orm.DeclarativeBase):
    pass


class Shelf(Mapped):
    __tablename__ = "shelf"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    kind: orm.Mapped[str] = orm.mapped_column(init=False)
    built_on: orm.Mapped[date]
    pin: orm.Mapped[str] = orm.mapped_column(deferred=True)
    books: orm.Mapped[list["Book"]] = orm.relationship(back_populates="shelf")
    __mapper_args__ = {"polymorphic_on": "kind", "polymorphic_identity": "open"}  # noqa: RUF012


class LockedShelf(Shelf):
    code: orm.Mapped[str | None]
    __mapper_args__ = {"polymorphic_identity": "locked"}  # noqa: RUF012


class Book(Mapped):
    __tablename__ = "book"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    shelf_id: orm.Mapped[int] = orm.mapped_column(sqlalchemy.ForeignKey("shelf.id"))
    shelf: orm.Mapped[Shelf] = orm.relationship(back_populates="books", init=False)


@dataclass
class Identified:
    id: int


def test_a_row_shows_only_the_columns_that_its_class_its_query_and_its_hint_allow():
    class Listing(pydantic.BaseModel):
        books: list[Identified]

    @dataclass
    class PlainListing:
        books: list[Identified]

    engine = sqlalchemy.create_engine("sqlite://")
    Mapped.metadata.create_all(engine)
    shown = {"id": 1, "kind": "locked", "builtOn": "2026-02-28"}
    with orm.Session(engine) as session:
        session.add(shelf := LockedShelf(1, date(2026, 2, 28), "x1", [Book(2, 1)], "x2"))
        assert send(shelf) == shown | {"code": "x2"}
        session.commit()
        assert send(shelf, Shelf) == shown
        assert send({"id": 1, "pin": "x1"}, Shelf) == {"id": 1}
        assert send(shelf, PlainListing) == {"books": [{"id": 2}]}
        rows = session.execute(sqlalchemy.select(Shelf.id, Shelf.pin)).all()
        assert send(rows, list[Identified]) == [{"id": 1}]
        assert send({"books": [{"id": 2, "shelf_id": 1}]}, Listing) == {"books": [{"id": 2}]}
    with orm.Session(engine) as session:
        book = session.get(Book, 2, options=[orm.load_only(Book.id)])
        assert send(book) == {"id": 2}
    engine.dispose()


def test_an_sqlmodel_row_does_not_send_a_deferred_column():
    column = sqlalchemy.Column("pin", sqlalchemy.String)

    class Vault(sqlmodel.SQLModel, table=True):
        id: int = sqlmodel.Field(primary_key=True)
        pin: str = sqlmodel.Field(sa_column=column)
        __mapper_args__ = {"properties": {"pin": orm.deferred(column)}}

    assert send(vault := Vault(id=1, pin="x1")) == {"id": 1}
    assert vault.pin == "x1"


@pytest.mark.parametrize("kind", TABLES)
def test_a_table_shows_only_the_columns_of_its_hint(kind):
    assert send(load(kind, [{"id": 1, "pin": "x1"}]), list[Identified]) == [{"id": 1}]


def test_a_series_never_loses_its_labels_without_a_word():
    codes = pandas.Series([404, 404, 200])
    assert send(codes.value_counts()) == [{"index": 404, "count": 2}, {"index": 200, "count": 1}]
    assert send(pandas.Series([0, 0, 1]).value_counts(normalize=True))[1]["index"] == 1
    assert "reset_index" in unsendable(pandas.Series({404: 2, 200: 1})).reason
    assert send(codes.sort_values()) == [200, 404, 404]
    assert send(codes.rename("code")[codes > 300]) == [404, 404]


def test_a_time_of_day_keeps_its_nanoseconds():
    counts, texts = [1_123_456_789, 0, None], ["00:00:01.123456789", "00:00:00", None]
    assert send(pyarrow.array(counts, pyarrow.time64("ns"))) == texts
    assert send(pyarrow.array([counts], pyarrow.list_(pyarrow.time64("ns")))) == [texts]
    assert send(polars.Series(counts).cast(polars.Time)) == texts
    nested = pyarrow.struct([("at", pyarrow.timestamp("ns", "UTC"))])
    assert send(pyarrow.array([{"at": AT.total_nanos}], nested)) == [{"at": AT}]


def test_a_decimal_in_a_cell_has_no_exponent():
    assert send(pyarrow.array([Decimal("1E-8")])) == ["0.00000001"]
