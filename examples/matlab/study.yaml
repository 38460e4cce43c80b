# The study of example_rig.m. It names no device, since the rig has its own.
format: 1
subject: made-up-rat

space:
  electrode: [rostral, caudal]
  amplitude: {from: 100 uA, to: 300 uA, step: 2%}
  pulse_width: 200 us

seeds:
  - {electrode: all, amplitude: 100 uA}

limits:
  amplitude: 300 uA
  charge_per_phase: 60 nC
  rest: 10 ms                   # only for a made-up rat; a real one needs seconds

signals:
  leg: {unit: mV}
  trunk: {unit: mV}

objective: {maximize: leg}

constraints:
  trunk:
    at_most: 0.3 mV
    noise: {floor: 0.004 mV, relative: 0.15}
    rises_over: 15%
    worsens_with: [amplitude]

trials: 300
