import enum
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Annotated, Literal
from uuid import UUID

import msgspec
import pydantic

import telo_abi as telo


class Size(enum.IntEnum):
    SMALL = 1
    LARGE = 2


class Part(pydantic.BaseModel):
    """A part, which may have ${{ parts }}."""

    part_name: str = pydantic.Field(min_length=1, description="Its name: yes # really")
    sub_parts: list["Part"] = []


class Card(pydantic.BaseModel):
    pay_by: Literal["card"]
    last_digits: str = pydantic.Field(pattern=r"^\d{4}$")


class Cash(pydantic.BaseModel):
    pay_by: Literal["cash"]


class Order(pydantic.BaseModel, extra="forbid"):
    main_part: Part
    payment: Card | Cash = pydantic.Field(discriminator="pay_by")
    item_count: int | None = pydantic.Field(None, gt=0)
    size: Size = Size.SMALL
    note: str = "${{ not.evaluated }}"
    placed_at: datetime
    wait: timedelta = timedelta(seconds=90)
    place: tuple[float, float] = (0, 0)
    price: Decimal = Decimal("1.10")
    key: pydantic.SecretStr = pydantic.SecretStr("s3")
    raw: bytes | None = None


class Receipt(pydantic.BaseModel):
    order: Order
    label: str
    order_id: UUID = UUID(int=1)
    password_hash: str = pydantic.Field("x", exclude=True)

    @pydantic.computed_field
    def part_count(self) -> int:
        return len(self.order.main_part.sub_parts)


class Line(msgspec.Struct, tag=True):
    item_count: Annotated[int, msgspec.Meta(gt=0, description="How many.")] = 1


@telo.controller
class Store:
    def provide(self):
        return {}

    def name(self):
        return "store"


@telo.controller
def count(inputs: Line) -> list[Line]:
    return [inputs]


class Config(pydantic.BaseModel):
    store: telo.Ref[Store]
    counter: Annotated[telo.Ref, telo.Slot(use="call")] | None = None
    label: Annotated[telo.Expr, telo.Bindings("order")]
    other: telo.Expr | None = None
    answer: Literal["yes", "no"] = "no"
    max_rows: pydantic.PositiveInt | None = None
    fee: Decimal | None = None
    motto: str = pydantic.Field("${{ not.evaluated }}", description="Not ${{ 1 + }} either.")


@telo.controller
@telo.definition(throws={"ERR_EMPTY": "There is ${{ nothing }}."})
class Checkout:
    """Takes an order.

    It knows `${{ 1 +`, and: "more".
    """

    def __init__(self, config: Config):
        self.config = config

    def invoke(self, inputs: Order) -> Receipt:
        label = self.config.label.expand(order=inputs) + self.config.store.local.name()
        return Receipt(order=inputs, label=label)
