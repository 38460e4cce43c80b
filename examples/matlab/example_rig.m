function ending = example_rig(address)
%EXAMPLE_RIG A whole study against `safeopt-hil serve study.yaml`, on a made-up rat.
%   Put your own stimulator and amplifier in DELIVER, below.

rng(1);  % the same made-up noise each time
ending = safeopt_run(address, @deliver);
fprintf('%s: %s\n', ending.verdict, ending.verdict_reason);
disp(ending.best);
end

function [readings, current_ua] = deliver(setting)
% Amplitudes are in uA and widths in us. The readings are in the study's mV.
if isempty(setting)
    current_ua = [];
    leg = 0;
    trunk = 0;
else
    current_ua = setting.amplitude * (1 + 0.005 * randn);
    thresholds = struct('rostral', [150 140], 'caudal', [130 170]);
    above = max(log(setting.amplitude ./ thresholds.(setting.electrode)), 0);
    leg = 2 * above(1);
    trunk = 1.5 * above(2);
end
readings = struct('leg', noisy(leg), 'trunk', noisy(trunk));
end

function mv = noisy(response)
mv = 0.02 + response * exp(0.1 * randn) + 0.004 * randn;
end
