"""The `lsl` sensor: raw EMG from Lab Streaming Layer, turned into readings."""
