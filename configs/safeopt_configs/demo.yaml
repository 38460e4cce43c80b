# The demo: a simulated rat with twelve epidural contacts, in which to drive the tibialis and spare the trunk.
# It is for the simulator and the virtual bench. For a real subject, start from `safeopt-hil init`.
format: 1
subject: demo

space:
  electrode:                    # name: [place along the cord, side]
    options:
      L2-left: [0, 0]
      L2-right: [0, 1]
      L3-left: [1, 0]
      L3-right: [1, 1]
      L4-left: [2, 0]
      L4-right: [2, 1]
      L5-left: [3, 0]
      L5-right: [3, 1]
      L6-left: [4, 0]
      L6-right: [4, 1]
      S1-left: [5, 0]
      S1-right: [5, 1]
  amplitude: {from: 60 uA, to: 430 uA, step: 2%}
  pulse_width: {values: [160 us, 180 us, 200 us]}     # per phase
  frequency: {values: [40 Hz, 50 Hz, 80 Hz, 100 Hz]}
  pulses: 3

seeds:                          # known to be safe: well below any threshold
  - {electrode: all, amplitude: 60 uA, pulse_width: all, frequency: all}

signals:
  tibialis: {unit: mV}
  trunk: {unit: mV}
  trunk_artifact: {unit: mV}

limits:                         # hard, whatever is certified
  amplitude: 430 uA
  charge_per_phase: 90 nC
  rest: 2 s
  rest_after_silence: 0.5 s     # after a trial in which nothing responded
  duration: 20 min              # the simulator does not wait; the virtual bench does

objective:
  maximize: tibialis
  provided:
    trunk: {at_most: 0.3 mV}    # the most that is wanted in the result; a test pulse may pass it

constraints:
  trunk:
    at_most: 0.6 mV             # harm. It is on the mean response; single responses can exceed it
    noise: {relative: 0.25}     # the floor and the resting level are measured before the first pulse
    rises_over: 6%              # the least more amplitude that could take the mean from rest to the limit
    worsens_with: [amplitude, pulse_width, frequency] # turning these down never makes it worse
    alive: {signal: trunk_artifact, at_least: 0.1 mV} # shows in every trial that the trunk's lead is on

stimulator: {driver: stimjim, channel: 0}
router: {driver: line}          # a relay board puts that channel on one contact at a time
sensor: {driver: line}
