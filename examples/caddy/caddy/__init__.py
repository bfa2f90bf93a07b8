"""Caddy, an assistant for a round of golf."""
