"""The same work as an entry point and as a method."""

from dataclasses import dataclass

import telo_abi as telo


@dataclass
class Request:
    path: str


@dataclass
class Status:
    path: str
    healthy: bool


class Checker(telo.Interface, kind="Bench.Checker"):
    async def check(self, request: Request) -> Status:
        raise NotImplementedError


@telo.controller(implements=Checker)
class Plain:
    def invoke(self, inputs: Request) -> Status:
        return Status(inputs.path, True)

    check = invoke


@telo.controller(implements=Checker)
class Awaited:
    async def invoke(self, inputs: Request) -> Status:
        return Status(inputs.path, True)

    check = invoke
