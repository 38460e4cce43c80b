# An A-M Systems Model 4100 on one epidural electrode, with asymmetric pulses and a board that reports EMG.
# Every figure here is an example: replace the seeds, limits, slopes and noise with your own before a real run.
format: 1
subject: rat-01

space:
  amplitude: {from: 100 uA, to: 600 uA, step: 2%}     # snapped so that the second phase is whole microamps too
  pulse_width: 200 us
  gap: 50 us
  frequency: 40 Hz
  pulses: 4

waveform: {asymmetry: 2}        # the second phase is half as strong and twice as long

seeds:
  - {amplitude: 100 uA}

signals:
  tibialis: {unit: mV}
  trunk: {unit: mV}
  artifact: {unit: mV}

limits:
  amplitude: 600 uA
  charge_per_phase: 120 nC
  rest: 2 s
  rest_after_silence: 0.5 s     # after a trial in which nothing responded
  duration: 15 min              # the run ends sooner once nothing is left to gain

objective: {maximize: tibialis}

constraints:
  trunk:
    at_most: 0.3 mV
    noise: {relative: 0.25}
    rises_over: 6%
    worsens_with: [amplitude]
    alive: {signal: artifact, at_least: 0.1 mV}       # this muscle's stimulus artifact shows that its lead is on

# The Model 4100 reports no current, so the sensor must show in every trial that it flowed.
contact: {signal: artifact, at_least: 0.1 mV}

stimulator:                     # add its port, or use --port: a serial port, or socket://ADDRESS:23
  driver: ams4100
  maximum: 10 mA                # the most that you know your unit to deliver
  pin: 1001                     # as on its front panel

sensor: {driver: line}          # add its port, or use --sensor-port
