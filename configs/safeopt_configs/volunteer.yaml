# A volunteer, stimulated through the skin for at most 30 minutes. The operator moves one electrode among six marked
# positions, a board reports EMG, and the volunteer rates pulses aloud. Replace the seeds, limits, slopes and
# noise with those of your approved protocol before a real run.
format: 1
subject: volunteer-01

space:
  electrode:                    # name: place along the spine
    options: {T10-T11: [0], T11-T12: [1], T12-L1: [2], L1-L2: [3], L2-L3: [4], L3-L4: [5]}
  amplitude: {from: 15 mA, to: 48 mA, step: 4%}       # snapped to the converter's steps of 24 uA
  pulse_width: 1 ms

seeds:
  - {electrode: all, amplitude: 15 mA}

signals:
  soleus: {unit: mV}
  artifact: {unit: mV}

limits:
  amplitude: 48 mA
  charge_per_phase: 48 uC
  rest: 5 s
  rest_after_silence: 1 s       # after a trial in which nothing responded, and the last rating was 0
  duration: 30 min

objective: {maximize: soleus}

constraints:
  discomfort:                   # from 0 to 10
    at_most: 4
    noise: {floor: 0.4, relative: 0.15}
    slopes: {amplitude: 2 per 10%}
    worsens_with: [amplitude]

# The Pulse Pal measures no current, so the EMG board must show in every trial that it flowed.
contact: {signal: artifact, at_least: 0.1 mV}

stimulator:                     # add its port, or use --port
  driver: pulsepal
  channel: 1
  isolator: {gain: 5 mA/V, maximum: 50 mA}            # as set on the isolator's range switch

router: {driver: manual, block: 20}                   # at least 20 trials at a position; a moved electrode climbs anew

sensor:
  - {driver: line, signals: [soleus, artifact]}       # add its port, or use --sensor-port
  - {driver: prompt, signals: {discomfort: {from: 0, to: 10}}}
