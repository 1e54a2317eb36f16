"""A value's way in and out, without a kernel."""

import pytest

from telo_abi.values._codec import decode, encode
from telo_abi.values.convert import converter, result_converter
from telo_abi.values.errors import FrameError
from telo_abi.values.lowering import lower


def load(hint, value):
    convert = converter(hint)
    value = decode(encode(value))
    return value if convert is None else convert(value)


def send(value, hint=None):
    convert = None if hint is None else result_converter(hint)
    return decode(encode(value if convert is None else convert(value), lower))


def refusal(hint, value):
    with pytest.raises(FrameError) as caught:
        load(hint, value)
    assert caught.value.code == "ERR_INPUT_INVALID"
    return caught.value


def unsendable(value, hint=None):
    with pytest.raises(FrameError) as caught:
        send(value, hint)
    return caught.value
