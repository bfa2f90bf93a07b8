"""The gate: a change against its baseline and its base commit."""
