"""Finds the agents in a folder by reading its source. Nothing is imported or run."""
