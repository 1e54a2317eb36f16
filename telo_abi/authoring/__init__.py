"""What a controller holds: its context, references, streams and logging."""
