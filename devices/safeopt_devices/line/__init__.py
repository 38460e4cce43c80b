"""A sensor and a router that speak in numbered lines of text."""
