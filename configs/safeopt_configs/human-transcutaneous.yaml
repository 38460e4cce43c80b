# Preset for human transcutaneous stimulation, for a lab with no pilot data yet. After the first session, run
# `safeopt-hil fit` on its folder and put those figures here.
#
# [T] marks figures worked out from two people's recruitment curves (9 electrodes, 5 leg muscles, 36 curves, 3 repeats)
# in github.com/Nellotucc/tSCS_TNE; the steepness is from four people. So few give a range to cover, not an estimate.
# [H] marks one person's intraoperative recording in github.com/hbmep/hbmep-paper (arXiv:2407.08709).
# [yours] marks figures that have no source: your approved protocol must set them.
#
# Every response is a share of that muscle's largest response. Have the sensor divide by it.
format: 1
subject: volunteer-01

space:
  amplitude: {from: 20 mA, to: 80 mA, step: 0.5%}     # [T] thresholds were 29 to 75 mA, with a median of 51
  pulse_width: 500 us                                 # [yours] per phase; wider pulses lower the thresholds

seeds:
  - {amplitude: 20 mA}          # [T] two thirds of the lowest threshold. Confirm by hand that this is safe.

limits:
  amplitude: 80 mA              # [yours]
  charge_per_phase: 40 uC       # that amplitude times the width above
  rest: 5 s                     # [yours]
  rest_after_silence: 0.5 s     # [yours] after a trial in which nothing responded
  duration: 30 min              # [yours]

objective: {maximize: target, scale: 1.0}

constraints:
  off_target:
    at_most: 0.3                # [yours]
    noise:
      floor: 0.02               # [yours] read it off `safeopt-hil monitor`, with the person at rest
      relative: 0.45            # [T] the median scatter of repeats just above threshold, where it is largest
      shape: any                # [H] responses near threshold were all-or-none
    # How much more amplitude could take the mean from rest to the limit. [T] Below 0.3, the steepest curve of four
    # people rose by 0.69 per 10%, and the median by 0.21; 4% is 0.73 per 10%. Fit again for a higher limit.
    rises_over: 4%
    worsens_with: [amplitude]   # [T] 4.5% of steps lowered the response by more than a tenth
    alive: {signal: artifact, at_least: 0.1}          # [yours] this muscle's stimulus artifact shows that its lead is on
  discomfort:                   # rated aloud from 0 to 10; no recording informs these figures
    at_most: 4                                        # [yours]
    noise: {floor: 0.4, relative: 0.15}               # [yours]
    slopes: {amplitude: 3 per 10%}                    # [yours]
    worsens_with: [amplitude]

# The Pulse Pal measures no current, so the EMG board must show in every trial that it flowed.
contact: {signal: artifact, at_least: 0.1}            # [yours]

stimulator:                     # add its port, or use --port
  driver: pulsepal
  channel: 1
  isolator: {gain: 10 mA/V, maximum: 100 mA}          # [yours] as set on the isolator's range switch

sensor:
  - {driver: line, signals: [target, off_target, artifact]}
  - {driver: prompt, signals: {discomfort: {from: 0, to: 10}}}
