"""The edge to disk: runs and their trials, recorded history, and acceptances."""
