"""`telo.yaml`, derived from the controllers that it declares. Nothing here loads in a kernel."""
