# A Pulse Pal 2 that commands a current isolator, with raw EMG from Lab Streaming Layer (needs the lsl extra).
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
  nerve: {unit: mV}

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

# The Pulse Pal measures no current, so a detached lead would look like a safe setting.
# This seed must evoke a response at every electrode, each time that it is repeated.
reference: {setting: {electrode: L4, amplitude: 100 uA}, signal: nerve, at_least: 0.2 mV, every: 10}

stimulator:                     # add its port, or use --port
  driver: pulsepal
  channels: {L2: 1, L4: 2}
  isolator: {gain: 100 uA/V, maximum: 1 mA}           # as set on the isolator's range switch

sensor:
  driver: lsl                   # it checks each muscle's stimulus artifact by itself, so no `alive` is needed
  unit: uV                      # of the samples and the levels below; checked against what the stream says of itself
  signals:
    tibialis: {channel: 1}
    trunk: {channel: 2}
    nerve: {channel: 3}
  window: {from: 3 ms, to: 13 ms}
  marker: {channel: 4, jump: 1}
  clips_at: 10000
