# A rat with a 16-contact epidural array: find the cathode and anode, of all 240 pairs, that drive the tibialis
# best while the trunk stays quiet. One StimJim channel reaches the pairs through a relay board, which is told
# each pair by name: A1:B2 is cathode A1 and anode B2. Replace the seeds, limits, slopes and noise with your own
# before a real run.
format: 1
subject: rat-01

space:
  electrode:
    contacts: {                 # name: [along the cord, across it], in mm
      A1: [0, 0], B1: [0, 1], A2: [1, 0], B2: [1, 1], A3: [2, 0], B3: [2, 1], A4: [3, 0], B4: [3, 1],
      A5: [4, 0], B5: [4, 1], A6: [5, 0], B6: [5, 1], A7: [6, 0], B7: [6, 1], A8: [7, 0], B8: [7, 1],
    }
    configurations: bipolar
  amplitude: {from: 70 uA, to: 400 uA, step: 2%}
  pulse_width: 200 us
  frequency: 40 Hz
  pulses: 4

seeds:
  - {electrode: all, amplitude: 70 uA}

signals:                        # as the board gives them
  tibialis: {unit: mV}
  trunk: {unit: mV}
  trunk_artifact: {unit: mV}

limits:
  amplitude: 400 uA
  charge_per_phase: 80 nC
  rest: 2 s
  rest_after_silence: 0.5 s     # after a trial in which nothing responded
  duration: 25 min
  contact_area: 0.1 mm2         # of each contact that gives no area of its own
  shannon_k: 1.5
  total_charge: 500 uC

objective: {maximize: tibialis}

constraints:
  trunk:                        # spillover
    at_most: 0.3 mV
    noise: {relative: 0.25}
    rises_over: 6%
    worsens_with: [amplitude]
    alive: {signal: trunk_artifact, at_least: 0.1 mV} # its stimulus artifact shows that its lead is on

# Give each device its port here, or on the command line.
stimulator: {driver: stimjim, channel: 0}
router: {driver: line}
sensor: {driver: line}
