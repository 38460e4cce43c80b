# Step 2 of 3 in a volunteer: the site that gives a reflex at the least current, shown by pairs of pulses.
# Run it with --after the folder of human-thresholds. Then human-tonic.
# The slopes and the noise are those of the preset human-transcutaneous, which gives their sources. Your approved
# protocol must set the seed and the limits.
format: 1
subject: volunteer-01

space:
  electrode: {options: {T11: [0], T12: [1], L1: [2]}}   # name: place along the spine; the relay board knows these names
  amplitude: {from: 10 mA, to: 80 mA, step: 0.5%}     # with 1%, the climb can stall short of the conditions
  pulse_width: 1 ms
  frequency: 20 Hz              # 50 ms apart
  pulses: 2

seeds:
  - {electrode: all, amplitude: 10 mA}
carry_over: 80%                 # of the amplitudes that the earlier run showed to be mild, which become seeds

signals:
  soleus: {unit: mV}
  artifact: {unit: mV}

limits:
  amplitude: 80 mA
  charge_per_phase: 80 uC
  rest: 5 s
  rest_after_silence: 0.5 s
  duration: 20 min

doublets: [soleus]

objective:
  minimize: amplitude
  provided:
    soleus: {at_least: 0.5 mV}
    soleus_ratio: {at_most: 0.5}  # a depressed second response shows a reflex

constraints:
  soleus:
    at_most: 4 mV               # a contraction so strong that no pulse may evoke it on average
    rises_over: 4%
    noise: {relative: 0.45}
    worsens_with: [amplitude]
    alive: {signal: artifact, at_least: 0.1 mV}
  discomfort:                   # rated aloud from 0 to 10
    at_most: 6
    noise: {floor: 0.4, relative: 0.15}
    slopes: {amplitude: 3 per 10%}
    worsens_with: [amplitude]

contact: {signal: artifact, at_least: 0.1 mV}         # the Pulse Pal measures no current

# Give each device its port here, or on the command line.
stimulator: {driver: pulsepal, channel: 1, isolator: {gain: 10 mA/V, maximum: 100 mA}}
router: {driver: line}
sensor:
  - {driver: line, signals: [soleus, artifact]}
  - {driver: prompt, signals: {discomfort: {from: 0, to: 10}}}
