# An NI DAQ that drives an analogue isolator, selects electrodes on a D188 and records the EMG (needs the nidaq extra).
# Every figure here is an example: replace the seeds, limits, slopes and noise with your own before a real run.
format: 1
subject: rat-01

space:
  electrode: [L2, L4]
  amplitude: {from: 100 uA, to: 600 uA, step: 2%}
  pulse_width: 200 us

waveform: {asymmetry: 4}        # the second phase is four times weaker and longer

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

# The DAQ measures no current, so a detached lead would look like a safe setting. A nerve's response shows that it is on.
contact: {signal: nerve, at_least: 0.2 mV}

stimulator:                     # add its name from NI MAX as the port, such as Dev1, or use --port
  driver: nidaq
  channel: ao0
  isolator: {gain: 100 uA/V, maximum: 1 mA}           # as set on the isolator's range switch

router:
  driver: nidaq
  mode: "4:8"                   # as set on the D188
  lines: port0/line0:3          # to its D0 to D3
  channels: {L2: 1, L4: 2}
  spare: 8                      # a resistor, selected before and after the run

sensor:
  driver: nidaq                 # on the stimulator's device and clock, so it needs no port and no marker
  gain: 1000                    # of the EMG amplifier
  unit: uV                      # of clips_at, at the muscle
  signals:
    tibialis: {channel: ai0}
    trunk: {channel: ai1}
    nerve: {channel: ai2}
  window: {from: 3 ms, to: 13 ms}
  clips_at: 10000
