"""The Sanworks Pulse Pal 2 or 3, driving a stimulus isolator."""
