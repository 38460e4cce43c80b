# Preset for rat epidural stimulation, for a lab with no pilot data yet. Set the lines marked [yours]: the electrodes,
# a seed and the limits. After the first session, run `safeopt-hil fit` on its folder and put those figures here.
#
# [R] marks figures worked out from one rat's cervical recording (2 electrodes, 8 muscles, single pulses): the sample
# data of github.com/hbmep/hbmep-paper, by Tyagi, Murray, Asan, Mandigo, Virk, Harel, Carmel and McIntosh
# (arXiv:2407.08709). One animal gives a range to cover, not a population estimate.
format: 1
subject: rat-01

space:
  electrode: [rostral, caudal]                        # [yours]
  amplitude: {from: 50 uA, to: 350 uA, step: 1%}      # [R] the recorded range; a step is well under rises_over
  pulse_width: 200 us                                 # per phase; wider pulses lower the thresholds

seeds:
  # [yours] Confirm by hand that it is safe. [R] Thresholds were 108 to 292 uA, but one muscle responded at 50 uA.
  - {electrode: all, amplitude: 50 uA}

signals:                        # as your sensor gives them; the run measures their noise and their level at rest
  target: {unit: mV}
  off_target: {unit: mV}
  off_target_artifact: {unit: mV}

limits:                         # [yours]
  amplitude: 350 uA             # [R] the highest that was delivered
  charge_per_phase: 70 nC       # that amplitude times the width above; add your contact_area and shannon_k
  rest: 2 s
  rest_after_silence: 0.5 s     # after a trial in which nothing responded
  duration: 15 min              # the run ends sooner once nothing is left to gain

objective:
  maximize: target
  provided:
    off_target: {at_most: 1 mV}   # [yours] the most that you want in the result; a test pulse may pass it

constraints:
  off_target:
    at_most: 3 mV               # [yours] a contraction so strong that no pulse may evoke it on average
    # How much more amplitude could take the mean from rest to the limit. [R] `fit` gives at least 5.2% for a limit at
    # 30% of a muscle's largest response, and more for a higher one. For a limit at only 15% of it, use 2.6%.
    rises_over: 5.2%
    noise: {relative: 0.38}     # [R] the scatter just above threshold, where it is largest
    worsens_with: [amplitude]   # [R] every fall with amplitude was within the noise
    alive: {signal: off_target_artifact, at_least: 0.1 mV}   # its stimulus artifact shows that its lead is on

# Give each device its port here, or with --port and --sensor-port.
stimulator: {driver: stimjim, channels: {rostral: 0, caudal: 1}}
sensor: {driver: line}
