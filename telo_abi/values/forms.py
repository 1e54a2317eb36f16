"""What a hint means. Loading, dumping and JSON Schema all start from this one reading.

Forms make a graph, which has a cycle wherever a class or an alias contains itself.
"""

from collections.abc import Callable, Iterator
from typing import Any, Generic, Literal, NamedTuple, TypeVar, cast

from telo_abi.values.annotations import Missing
from telo_abi.values.registrations import Registration

Library = Literal["pydantic", "msgspec"]
Dump = Callable[[Any], Any]
Made = TypeVar("Made", bound=Callable[..., Any])


class Form:
    """`hint` is the hint that was read, with its names and type variables resolved."""

    # What a result may show, for a hint that converts nothing on arrival, such as `Iterator[Row]`.
    outline: "Form | None" = None

    def __init__(self, hint: Any) -> None:
        self.hint = hint

    def parts(self) -> "list[Form]":
        """The forms directly inside it."""
        return []


class Anything(Form):
    """A value that is left as it is."""


class Unknown(Form):
    """A hint that no Telo value meets, which is a mistake only if a value must arrive as it."""

    def __init__(self, hint: Any, why: str) -> None:
        self.hint = hint
        self.why = why


class Unresolved(Unknown):
    """A hint that could not be read, so that nothing says what a result may show."""

    def stands_for(self, value: Any) -> type | None:
        """The value's class, or a base of it, if a function defined that under the missing name."""
        name = f".<locals>.{self.hint.__name__}" if isinstance(self.hint, Missing) else None
        return next(
            (it for it in type(value).__mro__ if name and it.__qualname__.endswith(name)), None
        )


class Scalar(Form):
    """One of Telo's own scalar types, which `hint` is."""


class Choice(Form):
    """A `Literal` or an enum. Each option is a Telo value, and what it becomes."""

    def __init__(self, hint: Any, options: list[tuple[Any, Any]]) -> None:
        self.hint = hint
        self.options = options


class Registered(Form):
    """A type with a `load` and a `dump`."""

    def __init__(self, hint: Any, registration: Registration) -> None:
        self.hint = hint
        self.registration = registration


class Hooked(Form):
    """A class of the runtime's, which builds itself in `_from_telo(value, pointer)`."""

    def __init__(self, hint: Any, kind: Any) -> None:
        self.hint = hint
        self.kind = kind


class Streamed(Hooked):
    """`telo.Stream[item]`, which converts each item as it is read or sent."""

    def __init__(self, hint: Any, kind: Any, item: Form) -> None:
        super().__init__(hint, kind)
        self.item = item

    def parts(self) -> list[Form]:
        return [self.item]

    @property
    def item_hint(self) -> Any:
        """The hint that gives an item its shape."""
        shape = bare(self.item)
        return Any if isinstance(shape, Anything) else shape.hint


class Wrapper(Form):
    """A form whose values have the shape of another's."""

    inner: Form

    def __init__(self, hint: Any, inner: Form) -> None:
        self.hint = hint
        self.inner = inner

    def parts(self) -> list[Form]:
        return [self.inner]


class Alias(Wrapper):
    """A named hint, which may contain itself."""

    def __init__(self, hint: Any, name: str) -> None:
        super().__init__(hint, Anything(Any))
        self.name = name


class Sensitive(Wrapper):
    """`Secret[inner]`."""


class Noted(Wrapper):
    """`Annotated[inner, *notes]`."""

    def __init__(self, hint: Any, inner: Form, notes: tuple[Any, ...]) -> None:
        super().__init__(hint, inner)
        self.notes = notes


class Model(Wrapper):
    """A hint that its library converts. `inner` only outlines it: its keys, and what they hold."""

    def __init__(self, hint: Any, inner: Form, library: Library) -> None:
        super().__init__(hint, inner)
        self.library = library


class Items(Form):
    """A list of one form, which arrives as `kind`."""

    def __init__(self, hint: Any, kind: type, item: Form) -> None:
        self.hint = hint
        self.kind = kind
        self.item = item

    def parts(self) -> list[Form]:
        return [self.item]


class Positions(Form):
    """A tuple of a fixed length."""

    def __init__(self, hint: Any, items: list[Form]) -> None:
        self.hint = hint
        self.items = items

    def parts(self) -> list[Form]:
        return self.items


class Entries(Form):
    """A map, which arrives as `kind`. Its keys are data, and are never renamed."""

    def __init__(self, hint: Any, kind: Any, key: Form, value: Form) -> None:
        self.hint = hint
        self.kind = kind
        self.key = key
        self.value = value

    def parts(self) -> list[Form]:
        return [self.key, self.value]


class Union(Form):
    """Any of `members`, none of which is a union that has no name."""

    def __init__(self, hint: Any, members: list[Form]) -> None:
        self.hint = hint
        self.members = members

    def parts(self) -> list[Form]:
        return self.members


class Field(NamedTuple):
    """A record's field. `hint` is as written; it is read in the namespace of `owner`."""

    name: str
    key: str  # its name in Telo
    hint: Any
    owner: type
    required: bool
    default: Callable[[], Any] | None = None
    parameter: str | None = None  # its name in the constructor, if that takes it
    sent: bool = True
    other_keys: tuple[str, ...] = ()

    @property
    def keys(self) -> tuple[str, ...]:
        """Every key that it may arrive under, the usual one first."""
        return tuple(dict.fromkeys((self.key, *self.other_keys, self.parameter or self.name)))


class Record(Form):
    """A class with declared fields."""

    def __init__(self, hint: Any, kind: Any) -> None:
        self.hint = hint
        self.kind = kind
        self.fields: list[tuple[Field, Form]] = []
        self.tag: tuple[str, Choice] | None = None  # a key that is not a field
        self.wants_other_keys = False

    def parts(self) -> list[Form]:
        return [form for _, form in self.fields]


def bare(form: Form) -> Form:
    """The form that gives it its shape."""
    while isinstance(form, Wrapper):
        form = form.inner
    return form


def result_shape(form: Form) -> Form:
    """The form that gives it its shape in a result."""
    form = bare(form)
    return form if form.outline is None else result_shape(form.outline)


def reachable(form: Form, enter: Callable[[Form], bool] = lambda form: True) -> Iterator[Form]:
    """It and each form inside it, once."""
    seen, waiting = {form}, [form]
    while waiting:
        yield (form := waiting.pop())
        inside = form.parts() if form.outline is None else [form.outline]
        for part in inside if enter(form) else ():
            if part not in seen:
                seen.add(part)
                waiting.append(part)


def has_fields(form: Form) -> bool:
    """Whether it limits what a result shows. A class with no fields only marks its subclasses."""
    if isinstance(form, Record):
        return bool(form.fields)
    is_mapped = isinstance(form, Unknown) and hasattr(form.hint, "__mapper__")
    return is_mapped or isinstance(form, Unresolved)


def holds_fields(form: Form) -> bool:
    return any(map(has_fields, reachable(form)))


class Compiler(Generic[Made]):
    """Makes a function for each form, once. A form that contains itself calls its own."""

    def __init__(self) -> None:
        self._begun: dict[Form, list[Made]] = {}
        self.is_recursive: bool = False

    def make(self, form: Form) -> Made:
        raise NotImplementedError

    def compile(self, form: Form) -> Made:
        if form not in self._begun:
            self._begun[form] = []
            self._begun[form].append(self.make(form))
        if made := self._begun[form]:
            return made[0]
        self.is_recursive = True
        return cast(Made, lambda *arguments: made[0](*arguments))
