"""The instances that the extension's vectors name."""

from typing import Any

import telo_abi as telo


@telo.controller
def echo(inputs):
    return inputs


@telo.controller
def yield_one(inputs):
    return telo.Stream([inputs])


@telo.controller
def collect(inputs: telo.Stream[Any]):
    items = []
    try:
        for item in inputs:
            items.append(item)
    except telo.Error as error:
        items.append([error.code, error.data])
    return items
