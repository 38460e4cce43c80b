"""Work away from the bench: rehearsal, experiments and reports."""
