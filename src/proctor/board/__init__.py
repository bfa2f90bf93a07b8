"""The scoreboard: the same pages, served on loopback or written as files."""
