"""The A-M Systems Model 4100, over USB or Ethernet."""
