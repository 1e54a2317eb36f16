"""A method call is a call, whether or not the kernel can carry it, and its values are checked."""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pydantic
import pytest

import telo_abi as telo
from telo_abi.runtime.loading.interfaces import interface_of
from tests.polling import until


@dataclass
class Point:
    x_value: int
    label: str | None = None


class Plotter(telo.Interface, kind="Charts.Plotter"):
    async def shift(self, point: Point, by: int = 1) -> Point: ...
    async def wait(self, seconds: float) -> int: ...
    async def total(self, points: AsyncIterator[Point]) -> int: ...
    def points(self, broken_at: int = -1) -> AsyncIterator[Point]: ...

    @telo.method(required=False)
    async def erase(self) -> None: ...


@telo.controller(implements=Plotter, concurrency=1)
class Plot:
    running = most = 0

    def shift(self, ctx, point, *, by):
        return {"x_value": point.x_value + by, "label": ctx.name}

    async def wait(self, seconds, ctx):
        self.running += 1
        self.most = max(self.most, self.running)
        try:
            await ctx.emit("waiting")
            await asyncio.sleep(seconds)
        finally:
            self.running -= 1
        return self.most

    def total(self, points):
        return sum(each.x_value for each in points)

    def points(self, broken_at):
        for number in itertools.count():
            if number == broken_at == 2:
                raise telo.Error("ERR_INK", "no ink is left", {"drawn": 2})
            yield Point("three" if number == broken_at else number)


@dataclass
class Config:
    plotter: Plotter


async def first_points(plotter, count, broken_at=-1):
    found = []
    with plotter.points(broken_at) as points:
        try:
            async for each in points:
                found.append(each.x_value)
                if len(found) == count:
                    break
        except telo.Error as error:
            found.append([error.code, error.message, error.data])
    return found


SCRIPTS = {
    "shift": lambda plotter, *args: plotter.shift(*args),
    "together": lambda plotter: asyncio.gather(*(plotter.wait(0.01) for _ in range(3))),
    "wait": lambda plotter, seconds: plotter.wait(seconds),
    "total": lambda plotter: plotter.total(Point(n) for n in range(100)),
    "points": first_points,
    "erase": lambda plotter: plotter.erase(),
}


@telo.controller
async def user(inputs, config: Config):
    return await SCRIPTS[inputs[0]](config.plotter, *inputs[1:])


@telo.controller
def blocking_user(inputs, config: Config):
    with config.plotter.sync.points() as points:
        return [each.x_value for each in itertools.islice(points, 3)]


@pytest.fixture(params=[True, False], ids=["extended", "generation-6"])
def either(request, kernel):
    kernel.extension = request.param
    return kernel


def failure_of(call, *args):
    with pytest.raises(telo.Error) as raised:
        call(*args)
    return raised.value


def test_methods_work_between_resources_of_one_bundle(either):
    plot = either.start(Plot)
    use = either.start(user, plotter=plot).invoke
    assert use(["shift", {"xValue": 1}]) == {"xValue": 2, "label": plot.name}
    assert use(["together"]) == [1, 1, 1]
    assert use(["total"]) == 4950
    # Each of these needs the one place that the last stream held.
    assert use(["points", 3]) == either.start(blocking_user, plotter=plot).invoke() == [0, 1, 2]
    assert use(["points", 9, 2]) == [0, 1, ["ERR_INK", "no ink is left", {"drawn": 2}]]
    *good, (code, message, _) = use(["points", 9, 3])
    assert (good, code) == ([0, 1, 2], "ERR_OUTPUT_INVALID")
    assert "Charts.Plotter.points at /xValue" in message
    assert "lacks `erase`" in failure_of(use, ["erase"]).message
    error = failure_of(use, ["shift", {"xValue": 2**53}])
    assert (error.code, error.data) == ("ERR_OUTPUT_INVALID", {"path": "/xValue"})
    assert "Charts.Plotter.shift" in error.message and "2^53" in error.message


def test_cancelling_the_caller_cancels_the_method(either):
    resource = either.start(user, plotter=either.start(Plot))
    call = resource.begin(["wait", 60])
    until(lambda: either.events)
    call.cancel()
    assert failure_of(call.result).code == "ERR_INVOKE_CANCELLED"
    assert resource.invoke(["wait", 0]) == 1


def test_without_the_extension_a_foreign_resource_fails_the_call_and_says_why(kernel):
    kernel.extension = False
    resource = kernel.start(user, plotter=kernel.stub(Plot(), implements=Plotter))
    error = failure_of(resource.invoke, ["wait", 0])
    assert error.code == "ERR_CONTROLLER_HOST_INCOMPATIBLE"
    assert "Charts.Plotter.wait" in error.message and "not in this bundle" in error.message


@telo.controller
class NoPlotter:
    pass


def test_a_resource_without_the_methods_fails_its_users_start(either):
    error = failure_of(lambda: either.start(user, plotter=either.start(NoPlotter)))
    assert "lacks `shift`, `wait`, `total`, `points`" in error.message


def test_a_resource_that_is_made_later_is_checked_at_init(kernel):
    resource = kernel.create(user, {"plotter": {"kind": "Test.Stub", "name": "late"}})
    kernel.stub(lambda inputs: None, name="late")
    assert "lacks `shift`" in failure_of(resource.start).message


class Scorer(telo.Interface, kind="Models.Scorer"):
    async def score(self, row: int) -> list[int]: ...
    async def add(self, left: int, right: int = 10) -> int: ...
    async def most_at_once(self) -> int: ...


@telo.controller(implements=Scorer, concurrency=1)
class Batched:
    running = most = 0

    def work(self):
        self.running += 1
        time.sleep(0.02)
        self.most = max(self.most, self.running)
        self.running -= 1
        return self.most

    most_at_once = work

    @telo.batched(max_size=4, max_wait=30)
    def score(self, rows):
        self.work()
        return [[row, len(rows)] for row in rows]

    @telo.batched(max_wait=0)
    def add(self, pairs):
        self.work()
        return [left + right for left, right in pairs]


@dataclass
class Scoring:
    scorer: Scorer


@telo.controller
async def score_all(inputs, config: Scoring):
    scorer = config.scorer
    calls = [*map(scorer.score, range(4)), scorer.add(1), scorer.most_at_once(), scorer.add(1, 2)]
    return [*await asyncio.gather(*calls), await scorer.most_at_once()]


def test_batched_and_plain_methods_share_the_resources_concurrency(either):
    found = either.start(score_all, scorer=either.start(Batched)).invoke()
    assert found == [[0, 4], [1, 4], [2, 4], [3, 4], 11, 1, 3, 1]


@telo.controller(implements=Scorer)
class Lacking:
    def score(self, row): ...


@telo.controller(implements=Scorer)
class TakesTooFew(Batched):
    def add(self, left): ...


@telo.controller
class Inherits(Scorer):
    pass


@pytest.mark.parametrize(
    ("controller", "message"),
    [
        (Lacking, "implements Models.Scorer, but lacks `add`, `most_at_once`"),
        (TakesTooFew, "must take what Models.Scorer.add is given: left, right"),
        (Inherits, r"implements=Scorer\) instead"),
    ],
)
def test_a_class_that_does_not_fit_is_refused(kernel, controller, message):
    with pytest.raises(telo.Error, match=message):
        kernel.start(controller)


def test_an_interface_is_checked_as_it_is_declared():
    with pytest.raises(TypeError, match="names its module and its kind"):
        type("Nameless", (telo.Interface,), {})
    with pytest.raises(TypeError, match="named `then`"):
        type("Promise", (telo.Interface,), {"then": lambda self: None}, kind="A.B")
    with pytest.raises(TypeError, match=r"subclasses of telo\.Interface"):
        telo.controller(implements=Point)


class Counted(pydantic.BaseModel):
    row_count: int
    note: str | None = None


def sent(hint, value):
    async def take(self, value: hint): ...

    interface = interface_of(type("Taker", (telo.Interface,), {"take": take}, kind="A.Taker"))
    return interface.methods["take"].dump_arguments((value,), {})[0]


@pytest.mark.parametrize(
    ("hint", "value", "expected"),
    [
        (int, np.int64(3), 3.0),
        (Any, 3, 3),
        (
            telo.Json,
            {"a": (1, 2**60, Point(1))},
            {"a": [1.0, 2**60, {"xValue": 1.0, "label": None}]},
        ),
        (Point, Point(1), {"xValue": 1.0}),
        (Point | None, {"xValue": 1, "label": "a"}, {"xValue": 1.0, "label": "a"}),
        (list[list[float]], np.array([[1, 2]]), [[1.0, 2.0]]),
        (dict[str, int | str], {"snake_key": 1, "b": "1"}, {"snake_key": 1.0, "b": "1"}),
        (Counted, Counted(row_count=2), {"rowCount": 2.0}),
    ],
)
def test_what_javascript_is_sent(hint, value, expected):
    assert repr(sent(hint, value)) == repr(expected)


@pytest.mark.parametrize(
    ("hint", "value", "message"),
    [
        (str, 5, "expected a string, not an int"),
        (int, True, "expected an integer"),
        (int | str, -(2**53) - 1, "past 2\\^53"),
        (list[str], "text", "expected a list"),
        (list[float], [1.0, "2"], "at /1: expected a number"),
        (Point, {"x_valeu": 1}, "at /x_valeu: Point has no such field"),
        (Point, {}, "'xValue' is missing"),
        (Counted, Counted(row_count=2**60), "at /rowCount: .* past 2\\^53"),
    ],
)
def test_a_wrong_argument_names_the_method_and_the_path(hint, value, message):
    with pytest.raises(telo.Error, match=f"`value` of A.Taker.take.*{message}"):
        sent(hint, value)


def test_positions_skip_the_signal_and_leave_out_what_is_absent():
    class Finder(telo.Interface, kind="A.Finder"):
        @telo.method(signal_at=1, context_at=(3, "ctx"))
        async def find(self, key: str, limit: int | None = None, how: Any = None) -> None: ...

    find = interface_of(Finder).methods["find"]
    request = find.request(find.dump_arguments(("k",), {"how": {}}))
    assert request == {"method": "find", "args": ["k", None, None, {}], "absent": [1, 2]}
    assert find.pointers == {"signalAt": "/args/1", "contextAt": "/args/3/ctx"}
    assert find.load_arguments(request) == ["k", None, {}]
