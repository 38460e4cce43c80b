# A Digitimer DS8R with a D188 that selects among three pairs of skin electrodes, and a board that reports EMG.
# Both are reached through their maker's software, on Windows. The maker warns against the chest and the neck.
# Every figure here is an example: replace the seeds, limits, slopes and noise with your own before a real run.
format: 1
subject: volunteer-01

space:
  electrode:                    # name: place along the spine
    options: {T11-T12: [0], T12-L1: [1], L1-L2: [2]}
  amplitude: {from: 20 mA, to: 80 mA, step: 2%}       # snapped to the DS8R's steps of 0.1 mA
  pulse_width: 500 us                                 # over USB, it gives single pulses

seeds:
  - {electrode: all, amplitude: 20 mA}

signals:
  soleus: {unit: mV}
  trunk: {unit: mV}
  artifact: {unit: mV}

limits:
  amplitude: 80 mA              # set the same limit on its front panel
  charge_per_phase: 40 uC
  rest: 5 s
  rest_after_silence: 0.5 s     # after a trial in which nothing responded
  duration: 25 min              # the run ends sooner once nothing is left to gain

objective: {maximize: soleus}

constraints:
  trunk:
    at_most: 0.3 mV
    noise: {relative: 0.25}
    rises_over: 6%
    worsens_with: [amplitude]
    alive: {signal: artifact, at_least: 0.1 mV}       # this muscle's stimulus artifact shows that its lead is on

# The DS8R reports no current, so the sensor must show in every trial that it flowed.
contact: {signal: artifact, at_least: 0.1 mV}

stimulator: {driver: ds8r}      # add its port, or use --port: its serial number, or auto for the only one
router: {driver: d188, channels: {T11-T12: 1, T12-L1: 2, L1-L2: 3}}
sensor: {driver: line}          # add its port, or use --sensor-port
