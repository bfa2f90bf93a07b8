"""Models' answers, kept to be given again: committed recordings, and those of main that a gate reuses."""
