# Preset for human transcutaneous stimulation, for a lab with no pilot data yet. Your approved protocol must set the
# lines marked [yours]: a seed and the limits. After the first session, run `safeopt-hil fit` on its folder and put
# those figures here.
#
# [T] marks figures worked out from two people's recruitment curves (9 electrodes, 5 leg muscles, 36 curves, 3 repeats)
# in github.com/Nellotucc/tSCS_TNE; the steepness is from four people. So few give a range to cover, not an estimate.
# [H] marks one person's intraoperative recording in github.com/hbmep/hbmep-paper (arXiv:2407.08709).
format: 1
subject: volunteer-01

space:
  amplitude: {from: 20 mA, to: 80 mA, step: 0.5%}     # [T] thresholds were 29 to 75 mA, with a median of 51
  pulse_width: 500 us                                 # per phase; wider pulses lower the thresholds

seeds:
  - {amplitude: 20 mA}          # [yours] Confirm by hand that it is safe. [T] Two thirds of the lowest threshold.

signals:                        # as your sensor gives them; the run measures their noise and their level at rest
  target: {unit: mV}
  off_target: {unit: mV}
  artifact: {unit: mV}

limits:                         # [yours]
  amplitude: 80 mA
  charge_per_phase: 40 uC       # that amplitude times the width above
  rest: 5 s
  rest_after_silence: 0.5 s     # after a trial in which nothing responded
  duration: 30 min

objective:
  maximize: target
  provided:
    off_target: {at_most: 1 mV}   # [yours] the most that you want in the result; a test pulse may pass it

constraints:
  off_target:                   # it guards a person who cannot feel the pulse, too
    at_most: 3 mV               # [yours] a contraction so strong that no pulse may evoke it on average
    # How much more amplitude could take the mean from rest to the limit. [T] The steepest curve of four people took 4.2%
    # to reach 30% of its largest response. So this holds for a limit at 30% of that muscle's largest, or above.
    rises_over: 4%
    noise:
      relative: 0.45            # [T] the median scatter of repeats just above threshold, where it is largest
      shape: any                # [H] responses near threshold were all-or-none
    worsens_with: [amplitude]   # [T] 4.5% of steps lowered the response by more than a tenth
    alive: {signal: artifact, at_least: 0.1 mV}       # this muscle's stimulus artifact shows that its lead is on
  discomfort:                   # rated aloud from 0 to 10; no recording informs these figures
    at_most: 4                  # [yours]
    noise: {floor: 0.4, relative: 0.15}
    slopes: {amplitude: 3 per 10%}
    worsens_with: [amplitude]

# The Pulse Pal measures no current, so the EMG board must show in every trial that it flowed.
contact: {signal: artifact, at_least: 0.1 mV}

stimulator:                     # add its port, or use --port
  driver: pulsepal
  channel: 1
  isolator: {gain: 10 mA/V, maximum: 100 mA}          # as set on the isolator's range switch

sensor:
  - {driver: line, signals: [target, off_target, artifact]}
  - {driver: prompt, signals: {discomfort: {from: 0, to: 10}}}
