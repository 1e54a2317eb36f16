"""What `telo-py run` does: one resource under the development kernel, at a terminal."""
