"""Rates in continuous time, estimated from a log with times."""
