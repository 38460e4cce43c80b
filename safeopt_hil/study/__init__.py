"""The study file: its schema, its loader and what it resolves to."""
