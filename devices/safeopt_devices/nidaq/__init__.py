"""A National Instruments DAQ, through the `nidaqmx` package: as stimulator, EMG sensor and router."""
