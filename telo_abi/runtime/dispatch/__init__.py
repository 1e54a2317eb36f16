"""The controller end of the protocol: the only place that knows what a message means."""
