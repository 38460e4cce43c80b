# Preset for human transcutaneous stimulation, for a lab with no pilot data yet. After the first session, run
# `safeopt-hil fit` on its folder and put those figures here.
#
# [T] marks figures worked out from two people's recruitment curves (9 electrodes, 5 leg muscles, 36 curves, 3 repeats)
# in github.com/Nellotucc/tSCS_TNE. Two people give a range to cover, not a population estimate.
# [H] marks one person's intraoperative recording in github.com/hbmep/hbmep-paper (arXiv:2407.08709).
# [yours] marks figures that have no source: your approved protocol must set them.
#
# Every response is a share of that muscle's largest response. Have the sensor divide by it.
format: 1
subject: volunteer-01

space:
  amplitude: {from: 20 mA, to: 80 mA, step: 1.5%}     # [T] thresholds were 29 to 75 mA, with a median of 51
  pulse_width: 500 us                                 # [yours] per phase; wider pulses lower the thresholds

seeds:
  - {amplitude: 20 mA}          # [T] two thirds of the lowest threshold. Confirm by hand that this is safe.

limits:
  amplitude: 80 mA              # [yours]
  charge_per_phase: 40 uC       # that amplitude times the width above
  rest: 5 s                     # [yours]
  duration: 30 min              # [yours]

objective: {maximize: target, scale: 1.0}

constraints:
  off_target:
    at_most: 0.4                # [yours]
    noise:
      floor: 0.02               # [yours] read it off `safeopt-hil monitor`, with the person at rest
      relative: 0.45            # [T] the median scatter of repeats just above threshold, where it is largest
      shape: any                # [H] responses near threshold were all-or-none
    slopes: {amplitude: 0.95 per 10%}                 # [T] the steepest of 36 curves was 0.94; their median is 0.45
    worsens_with: [amplitude]   # [T] 4.5% of steps lowered the response by more than a tenth
  discomfort:                   # rated aloud from 0 to 10; no recording informs these figures
    at_most: 4                                        # [yours]
    noise: {floor: 0.4, relative: 0.15}               # [yours]
    slopes: {amplitude: 3 per 10%}                    # [yours]
    worsens_with: [amplitude]

# The Pulse Pal measures no current, so the EMG board must show in every trial that it flowed.
contact: {signal: artifact, at_least: 0.1}            # [yours]

trials: 150

stimulator:                     # add its port, or use --port
  driver: pulsepal
  channel: 1
  isolator: {gain: 10 mA/V, maximum: 100 mA}          # [yours] as set on the isolator's range switch

sensor:
  - {driver: line, signals: [target, off_target, artifact]}
  - {driver: prompt, signals: {discomfort: {from: 0, to: 10}}}
