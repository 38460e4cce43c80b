# A StimJim with one electrode on each of its two channels, and a board that reports EMG over a serial line.
# Every figure here is an example. Replace the seeds, limits, slopes and noise with your own before a real run:
# `safeopt-hil fit` estimates the last two from pilot data, and `safeopt-hil check` explains the result.
format: 1
subject: rat-01                 # certificates belong to this one subject

space:                          # the settings to search; an entry with one value is a fixed parameter
  electrode: {options: {L2: [0], L4: [1]}}            # name: position; or a plain list of names
  amplitude: {from: 100 uA, to: 600 uA, step: 2%}     # or step: 5 uA, or count: 40
  pulse_width: {values: [100 us, 200 us]}             # per phase
  frequency: 40 Hz
  pulses: 4                                           # optional too: gap, polarity

seeds:                          # settings that you know to be safe; each electrode needs one
  - {electrode: all, amplitude: 100 uA, pulse_width: all}

signals:                        # as the board gives them; figures may be typed in any like unit
  tibialis: {unit: mV}
  trunk: {unit: mV}
  trunk_artifact: {unit: mV}

limits:                         # hard, whatever is certified
  amplitude: 600 uA
  charge_per_phase: 120 nC
  rest: 2 s                     # optional too: contact_area with shannon_k, total_charge, step
  rest_after_silence: 0.5 s     # after a trial in which nothing responded
  duration: 15 min              # the run ends sooner once nothing is left to gain

objective: {maximize: tibialis}

constraints:
  trunk:
    at_most: 0.3 mV             # on the mean response; single responses can exceed it
    noise: {relative: 0.25}     # the floor and the resting level are measured before the first pulse
    rises_over: 6%              # the least more amplitude that could take the mean from rest to the limit
    worsens_with: [amplitude, pulse_width]            # turning these down never makes it worse
    alive: {signal: trunk_artifact, at_least: 0.1 mV} # its stimulus artifact shows that its lead is on

drift: 20% per h                # the fastest that thresholds fall

# Give each device its port here (port: /dev/ttyACM0, or COM3), or with --port and --sensor-port.
stimulator: {driver: stimjim, channels: {L2: 0, L4: 1}}
sensor: {driver: line}
