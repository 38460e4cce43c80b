# A Pulse Pal 2 or 3 with firmware v22 that commands a current isolator, and a board that reports EMG.
# Every figure here is an example: replace the seeds, limits, slopes and noise with your own before a real run.
format: 1
subject: rat-01

space:
  electrode: [L2, L4]                                 # one isolator on each of two outputs
  amplitude: {from: 100 uA, to: 600 uA, step: 2%}     # snapped to the converter's steps
  pulse_width: 200 us                                 # the Pulse Pal counts in 50 us

seeds:
  - {electrode: all, amplitude: 100 uA}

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

# The Pulse Pal measures no current, so the sensor must show in every trial that it flowed.
contact: {signal: artifact, at_least: 0.1 mV}

stimulator:                     # add its port, or use --port
  driver: pulsepal
  firmware: 22                  # leave it out to accept builds 20 and 21 too
  channels: {L2: 1, L4: 2}
  isolator: {gain: 100 uA/V, maximum: 1 mA}           # as set on the isolator's range switch

sensor: {driver: line}          # add its port, or use --sensor-port
