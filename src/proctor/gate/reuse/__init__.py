"""Running a change on main's kept answers, so that a gate pays only for the requests that differ."""
