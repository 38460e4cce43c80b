"""Choosing what to try next. None of it is trusted: it works from snapshots, and cannot change a permit."""
