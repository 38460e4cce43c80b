# A home-made stimulator that takes lines of text, such as an Arduino with a current source.
# Rewrite the commands for your firmware. Every figure is an example: replace the seeds, limits, slopes and noise.
format: 1
subject: rat-01

space:
  electrode: [L2, L4]
  amplitude: {from: 100 uA, to: 600 uA, step: 2%}
  pulse_width: 200 us
  frequency: 40 Hz
  pulses: 4

seeds:
  - {electrode: all, amplitude: 100 uA}

signals:
  tibialis: {unit: mV}
  trunk: {unit: mV}
  trunk_artifact: {unit: mV}

limits:
  amplitude: 600 uA
  charge_per_phase: 120 nC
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
    alive: {signal: trunk_artifact, at_least: 0.1 mV} # its stimulus artifact shows that its lead is on

stimulator:                     # add its port, or use --port
  driver: text
  channels: {L2: 0, L4: 1}
  ranges:                       # what the device can produce
    channel: {from: 0, to: 1}
    amplitude: {from: 0 uA, to: 2 mA, step: 2 uA}
    pulse_width: {from: 50 us, to: 1 ms, step: 10 us}
    period: {from: 5 ms, to: 1 s, step: 100 us}
    pulses: {from: 1, to: 100}
  identify: {send: "ID?", expect: "STIM {any}"}
  program:
    send: "SET {channel} {amplitude_ua} {width_us} {period_us} {pulses}"
    expect: "OK {channel} {amplitude_ua} {width_us} {period_us} {pulses}"
  fire: {send: "FIRE", expect: "FIRING"}
  done: "DONE {delivered_pulses} {measured_ua}"       # with no measured current, add contact or reference
  stop: {send: "STOP", expect: "STOPPED"}

sensor: {driver: line}
