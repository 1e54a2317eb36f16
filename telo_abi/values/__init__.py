"""The values that cross between a kernel and a controller, and their encoding."""
