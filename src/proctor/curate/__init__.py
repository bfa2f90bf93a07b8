"""Growing suites: candidates from a model or from real traffic, their review, pins and imports."""
