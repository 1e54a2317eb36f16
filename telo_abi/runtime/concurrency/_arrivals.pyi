from typing import final

@final
class Arrivals:
    def note(self) -> None:
        """Something has been posted to the loop."""

    def wait_out_burst(self, patience_ns: int, gap_ns: int, /) -> None:
        """Wait without the GIL for a first arrival, and then for a gap between arrivals."""
