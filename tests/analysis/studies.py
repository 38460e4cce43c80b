from safeopt_hil import load_study

LIMITS = {"amplitude": "400 uA", "charge_per_phase": "80 nC", "rest": "2 s"}
SIDE = {
    "at_most": 0.3,
    "noise": {"floor": 0.01, "relative": 0.25, "shape": "lognormal"},
    "slopes": {"amplitude": "0.5 per 10%"},
    "worsens_with": ["amplitude"],
}


def small(**keys):
    space = {
        "electrode": ["A", "B"],
        "amplitude": {"from": "100 uA", "to": "300 uA", "step": "2%"},
        "pulse_width": "200 us",
        "frequency": {"values": ["20 Hz", "40 Hz", "80 Hz"]},
        "pulses": 3,
    }
    return load_study(
        {
            "space": space,
            "seeds": [{"electrode": "all", "amplitude": "100 uA", "frequency": "all"}],
            "objective": {"maximize": "target", "scale": 1},
            "constraints": {"side": SIDE},
            "trials": 60,
            **keys,
        }
    )
