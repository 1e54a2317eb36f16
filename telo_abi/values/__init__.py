"""The values that cross between a kernel and a controller, and their encoding."""

from telo_abi.values.maps import Map
from telo_abi.values.registry import register_type
from telo_abi.values.scalars import Hintable, Secret, UInt
from telo_abi.values.times import Duration, Timestamp
from telo_abi.values.urls import Url

__all__ = ["Duration", "Hintable", "Map", "Secret", "Timestamp", "UInt", "Url", "register_type"]
