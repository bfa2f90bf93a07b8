"""Making trials: side by side, within their deadlines, each stored as it ends."""
