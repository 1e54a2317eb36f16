"""Where a resource's replicas run, other than on this machine."""

from collections.abc import Mapping


class Ray:
    """Replicas as actors of the Ray cluster at `address`. Each reserves what the rest state."""

    def __init__(
        self,
        address: str,
        *,
        num_cpus: float = 1,
        num_gpus: float = 0,
        resources: Mapping[str, float] | None = None,
    ) -> None:
        # To Ray, these two mean that it should start a cluster.
        if not isinstance(address, str) or address.strip() in ("", "local"):
            raise ValueError(
                f'telo.Ray takes the address of a running cluster, such as "head:6379" or "auto",'
                f" not {address!r}; for this machine, let `placement` be None"
            )
        self.address: str = address.strip()
        self.num_cpus = num_cpus
        self.num_gpus = num_gpus
        self.resources: dict[str, float] = dict(resources or {})
        for name, amount in (
            *self.resources.items(),
            ("num_cpus", num_cpus),
            ("num_gpus", num_gpus),
        ):
            is_number = isinstance(amount, int | float) and not isinstance(amount, bool)
            if not (is_number and 0 <= amount < float("inf")):
                raise ValueError(
                    f"`{name}` of telo.Ray must be a number, 0 or more, not {amount!r}"
                )

    def _demand(self) -> dict[str, float]:
        amounts = {"CPU": self.num_cpus, "GPU": self.num_gpus, **self.resources}
        return {name: amount for name, amount in amounts.items() if amount}
