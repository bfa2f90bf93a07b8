"""The staff assistant of a fictional supply company."""
