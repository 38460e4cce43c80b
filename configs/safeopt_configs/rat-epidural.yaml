# Preset for rat epidural stimulation, for a lab with no pilot data yet. After the first session, run
# `safeopt-hil fit` on its folder and put those figures here.
#
# [R] marks figures worked out from one rat's cervical recording (2 electrodes, 8 muscles, single pulses): the sample
# data of github.com/hbmep/hbmep-paper, by Tyagi, Murray, Asan, Mandigo, Virk, Harel, Carmel and McIntosh
# (arXiv:2407.08709). One animal gives a range to cover, not a population estimate.
# [yours] marks figures that have no source: your protocol must set them.
#
# Every response is a share of that muscle's largest response. Have the sensor divide by it.
format: 1
subject: rat-01

space:
  electrode: [rostral, caudal]                        # [yours]
  amplitude: {from: 50 uA, to: 350 uA, step: 1%}      # [R] the recorded range; a step is well under rises_over
  pulse_width: 200 us                                 # [yours] per phase; wider pulses lower the thresholds

seeds:
  # [R] Thresholds were 108 to 292 uA, but one muscle already responded at 50 uA. Confirm by hand that this is safe.
  - {electrode: all, amplitude: 50 uA}

limits:
  amplitude: 350 uA             # [R] the highest that was delivered
  charge_per_phase: 70 nC       # that amplitude times the width above; add your contact_area and shannon_k
  rest: 2 s                     # [yours]
  rest_after_silence: 0.5 s     # [yours] after a trial in which nothing responded
  duration: 15 min              # [yours] the run ends sooner once nothing is left to gain

objective: {maximize: target, scale: 1.0}

constraints:
  off_target:
    at_most: 0.3                # [yours]
    noise:
      floor: 0.02               # [R] the resting level was 2% of the largest response
      relative: 0.38            # [R] the SD of the log response just above threshold, where it is largest
      shape: any                # [R] its tails are heavier than a lognormal's
    # How much more amplitude could take the mean from rest to the limit. [R] With a limit of 0.3, `fit` gives 5.4% to
    # 26% for the eight muscles. Fit again for a higher limit, since the curves steepen above it.
    rises_over: 5.4%
    worsens_with: [amplitude]   # [R] every fall with amplitude was within the noise
    alive: {signal: off_target_artifact, at_least: 0.1}   # [yours] its stimulus artifact shows that its lead is on

# Give each device its port here, or with --port and --sensor-port.
stimulator: {driver: stimjim, channels: {rostral: 0, caudal: 1}}
sensor: {driver: line}
