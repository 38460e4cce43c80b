"""Shipped studies and presets."""
