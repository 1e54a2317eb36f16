"""The controller's end of the protocol: it loads an author's code and runs it."""
