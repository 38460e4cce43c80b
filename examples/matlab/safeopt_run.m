function ending = safeopt_run(address, deliver)
%SAFEOPT_RUN Do the trials that `safeopt-hil serve` permits, until its run ends.
%   ENDING = SAFEOPT_RUN(ADDRESS, DELIVER), where ADDRESS is what `serve` printed.
%
%   [READINGS, CURRENT_UA] = DELIVER(SETTING) must fire SETTING at once, and only
%   once. If SETTING is empty, it must fire nothing and measure the signals at rest.
%   READINGS is a struct or a containers.Map, with NaN for what could not be
%   measured. CURRENT_UA is the measured current, or [] if it is not known.
%
%   ENDING has the fields ended, reason, trials, verdict, verdict_reason and best.

while true
    next = post(address, 'next', struct());
    if isfield(next, 'ended')
        ending = next;
        return
    elseif isfield(next, 'error') && strcmp(next.code, 'owed')
        % An earlier call was cut short. That trial may have fired, so it is given up.
        result = struct('trial', next.trial, 'lost', true);
    elseif isfield(next, 'error')
        error('safeopt:next', '%s', next.error);
    else
        result = struct('trial', next.trial);
        [result.readings, result.current_ua] = deliver(next.setting);
    end
    answer = post(address, 'result', result);
    if isfield(answer, 'error') && ~strcmp(answer.code, 'late')
        error('safeopt:result', '%s It was: %s', answer.error, jsonencode(result));
    end
end
end

function answer = post(address, verb, body)
% The answer to `next` waits for the rest, and for an operator who has paused.
options = weboptions('Timeout', 2000, 'ContentType', 'text', 'RequestMethod', 'post');
try
    answer = jsondecode(webwrite([char(address) '/' verb], 'json', jsonencode(body), options));
catch failure
    error('safeopt:link', 'No answer from `serve` (%s). Not sent: %s', failure.message, jsonencode(body));
end
end
