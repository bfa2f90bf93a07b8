"""A user's project: its config, suite files and prompts."""
