"""Agents of every kind behind one protocol: give it an input, get a transcript."""
