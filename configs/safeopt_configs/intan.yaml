# An Intan RHS controller that stimulates between the contacts of an array and records the EMG, through RHX's TCP sockets.
# Every figure here is an example: replace the seeds, limits, slopes and noise with your own before a real run.
format: 1
subject: rat-01

space:
  electrode:
    contacts: {L2: [0, 0], L4: [2, 0], S1: [4, 0]}    # each contact's place, here in mm
    configurations:
      L2-L4: {cathodes: L2, anodes: L4}
      guarded-L4: {cathodes: L4, anodes: {L2: 50%, S1: 50%}}
  amplitude: {from: 100 uA, to: 500 uA, step: 2%}     # snapped to what divides exactly between the contacts
  pulse_width: 200 us                                 # whole samples: 100 us steps at 30 kHz

seeds:
  - {electrode: all, amplitude: 100 uA}

signals:
  tibialis: {unit: mV}
  trunk: {unit: mV}
  nerve: {unit: mV}

limits:
  amplitude: 500 uA
  charge_per_phase: 100 nC
  rest: 2 s
  rest_after_silence: 0.5 s     # after a trial in which nothing responded
  duration: 15 min              # the run ends sooner once nothing is left to gain

objective: {maximize: tibialis}

constraints:
  trunk:
    at_most: 0.3 mV
    noise: {relative: 0.25}
    rises_over: 6%
    worsens_with: [amplitude]

# The controller flags a lead that is off, and measures no current. A nerve's response shows that current flowed.
contact: {signal: nerve, at_least: 0.2 mV}

stimulator:                     # add its port, such as 127.0.0.1:5000, or use --port
  driver: intan
  sample_rate: 30 kHz           # both as chosen when RHX started
  current_step: 2 uA            # a phase has at most 255 steps
  channels: {L2: A-000, L4: A-001, S1: A-002}

sensor:
  driver: intan                 # on the stimulator's connection and clock, so it needs no port and no marker
  signals:
    tibialis: {channel: B-000}
    trunk: {channel: B-001}
    nerve: {channel: B-002}
  window: {from: 3 ms, to: 13 ms}
