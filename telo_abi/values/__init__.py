"""The values that cross between a kernel and a controller, and their encoding."""

from telo_abi.values.maps import Map
from telo_abi.values.scalars import Secret, UInt
from telo_abi.values.times import Duration, Timestamp
from telo_abi.values.urls import Url

__all__ = ["Duration", "Map", "Secret", "Timestamp", "UInt", "Url"]
