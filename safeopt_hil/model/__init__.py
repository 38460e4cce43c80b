"""Gaussian process models of the signals. Nothing here knows of a device."""
