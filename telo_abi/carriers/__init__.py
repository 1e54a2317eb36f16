"""Carriers move envelopes between a kernel and the dispatcher."""
