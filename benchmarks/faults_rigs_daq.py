"""The devices that both stimulate and record, for the fault campaign and the latency benchmark."""

from benchmarks.faults_devices import Device

RIGS: list[Device] = []
