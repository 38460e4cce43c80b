from safeopt_hil.safety.refusal import Reason, Refused


def test_the_reasons_keep_the_names_that_journals_hold():
    assert set(Reason) == {
        *("not_a_setting", "device", "amplitude", "charge_per_phase", "shannon_k", "total_charge", "duration"),
        *("not_certified", "lapsed", "halted", "closed", "vetoed", "resting", "not_placed", "reference"),
        *("step", "unchecked", "net_charge", "ceiling", "unapproved"),
    }


def test_a_refusal_reads_as_its_detail():
    refused = Refused(Reason.DEVICE, "Too wide.")
    assert (refused.reason, str(refused)) == ("device", "Too wide.")
