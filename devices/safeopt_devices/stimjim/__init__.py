"""The Open Ephys StimJim."""
