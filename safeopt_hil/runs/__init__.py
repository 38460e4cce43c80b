"""The device loop, the journal and the run folder."""
