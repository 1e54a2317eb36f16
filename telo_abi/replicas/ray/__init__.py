"""Replicas as actors of a Ray cluster.

    pool ── socket ── driver ── actor calls ── actor ── socket ── dispatcher

Joining a cluster changes a process's signals, logging and exit, so the driver is a process apart.
"""
