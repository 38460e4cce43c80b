space:
  electrode: [A, B]
  amplitude: {from: 100 uA, to: 300 uA, step: 2%}
  pulse_width: 200 us
  frequency:
    values: [20 Hz, 40 Hz, 80 Hz]
  pulses: 3
seeds:
- {electrode: all, amplitude: 100 uA, frequency: all}
objective: {maximize: target, scale: 1}
constraints:
  side:
    at_most: 0.3
    noise: {floor: 0.01, relative: 0.25, shape: lognormal}
    slopes: {amplitude: 0.5 per 10%}
    worsens_with: [amplitude]
trials: 20
subject: rat
limits: {amplitude: 400 uA, charge_per_phase: 80 nC, rest: 2 s}
format: 1
certificate: lipschitz
strategy: safeopt
