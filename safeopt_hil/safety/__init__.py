"""Everything that decides whether a train fires, and nothing else. Start reading at `supervisor.py`."""
