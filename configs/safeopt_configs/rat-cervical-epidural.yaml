# Replays a real recording: one rat, two cervical epidural contacts, single pulses from 50 to 350 uA.
#
#   safeopt-hil run rat-cervical-epidural.yaml --device sim --recording trials.csv
#
# The table is not shipped. It is notebooks/basic-setup/sample_data.csv of github.com/hbmep/hbmep-paper (MIT), by
# V. Tyagi, L. M. Murray, A. S. Asan, C. Mandigo, M. S. Virk, N. Y. Harel, J. B. Carmel and J. R. McIntosh
# (arXiv:2407.08709), with its columns named electrode, amplitude_uA, L_triceps_auc, L_biceps_femoris_auc and so on.
# Responses are in the table's own units.
format: 1
subject: rat1

space:
  electrode: {options: {C5L: [0], C5M: [1]}}          # segment C5: left, and midline
  amplitude: {from: 50 uA, to: 350 uA, step: 6 uA}    # the recorded amplitudes
  pulse_width: 200 us                                 # the recording has one width, and the replay ignores it

seeds:
  - {electrode: all, amplitude: 50 uA}

limits:
  amplitude: 350 uA
  charge_per_phase: 70 nC
  rest: 2 s
  rest_after_silence: 0.5 s     # after a trial in which nothing responded
  duration: 15 min              # the run ends sooner once nothing is left to gain

objective: {maximize: L_triceps, scale: 4.0}

constraints:
  L_biceps_femoris:             # a hindlimb muscle: off target
    at_most: 2.4                # half of its largest mean
    noise: {floor: 0.002, relative: 0.38}
    slopes: {amplitude: 1.3 per 6 uA}   # the recording's largest step below the limit
    worsens_with: [amplitude]
