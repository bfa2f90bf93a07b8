"""From a run's record to text. Nothing here prints."""
