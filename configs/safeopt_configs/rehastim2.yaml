# A RehaStim2 with two pairs of surface electrodes. Its maker intends it for muscle stimulation through the skin,
# does not list spinal cord stimulation, and rules out the neck, the chest, the head and people with active implants.
# Every figure here is an example: replace the seeds, limits, slopes and noise with your own before a real run.
format: 1
subject: volunteer-01

space:
  electrode: [upper, lower]
  amplitude: {from: 20 mA, to: 70 mA, step: 2 mA}     # the device has no finer step
  pulse_width: 300 us
  frequency: 25 Hz
  pulses: 3

seeds:
  - {electrode: all, amplitude: 20 mA}

signals:
  quadriceps: {unit: mV}
  hamstrings: {unit: mV}
  artifact: {unit: mV}

limits:
  amplitude: 70 mA
  charge_per_phase: 21 uC
  rest: 3 s
  rest_after_silence: 0.5 s     # after a trial in which nothing responded
  duration: 15 min              # the run ends sooner once nothing is left to gain

objective: {maximize: quadriceps}

constraints:
  hamstrings:
    at_most: 0.4 mV
    noise: {relative: 0.25}
    # One step must change it by well under the limit. Recorded nerve and spinal curves are steeper than this, and need
    # a finer step than the device has. So check yours with `safeopt-hil fit`.
    slopes: {amplitude: 0.15 mV per 2 mA}
    worsens_with: [amplitude]
    alive: {signal: artifact, at_least: 0.1 mV}       # this muscle's stimulus artifact shows that its lead is on

# The RehaStim2 measures no current, so the sensor must show in every trial that it flowed.
contact: {signal: artifact, at_least: 0.1 mV}

stimulator: {driver: rehastim2, channels: {upper: 1, lower: 2}}   # add the ports, or use --port and --sensor-port
sensor: {driver: line}
