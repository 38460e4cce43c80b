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
  amplitude: {from: 50 uA, to: 350 uA, step: 1.5%}    # [R] the recorded range
  pulse_width: 200 us                                 # [yours] per phase; wider pulses lower the thresholds

seeds:
  # [R] Thresholds were 108 to 292 uA, but one muscle already responded at 50 uA. Confirm by hand that this is safe.
  - {electrode: all, amplitude: 50 uA}

limits:
  amplitude: 350 uA             # [R] the highest that was delivered
  charge_per_phase: 70 nC       # that amplitude times the width above; add your contact_area and shannon_k
  rest: 2 s                     # [yours]

objective: {maximize: target, scale: 1.0}

constraints:
  off_target:
    at_most: 0.3                # [yours]
    noise:
      floor: 0.02               # [R] the resting level was 2% of the largest response
      relative: 0.38            # [R] the SD of the log response just above threshold, where it is largest
      shape: any                # [R] its tails are heavier than a lognormal's
    slopes: {amplitude: 0.7 per 10%}                  # [R] the steepest of 16 fitted curves; their median is 0.26
    worsens_with: [amplitude]   # [R] every fall with amplitude was within the noise

trials: 300

# Give each device its port here, or with --port and --sensor-port.
stimulator: {driver: stimjim, channels: {rostral: 0, caudal: 1}}
sensor: {driver: line}
