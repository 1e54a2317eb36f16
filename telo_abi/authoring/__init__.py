"""What a controller holds: its context, references, interfaces and fields."""
