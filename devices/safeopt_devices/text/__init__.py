"""Any line-based stimulator, described in the study file."""
