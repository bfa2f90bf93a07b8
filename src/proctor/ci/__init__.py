"""Workflows and forges: writing the one, and reporting to the other."""
