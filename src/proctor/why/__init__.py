"""`why`: finding the edits, or the commits, behind a red run. Start at why.py."""
