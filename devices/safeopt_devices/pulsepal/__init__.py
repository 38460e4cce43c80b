"""The Sanworks Pulse Pal 2, driving a stimulus isolator."""
