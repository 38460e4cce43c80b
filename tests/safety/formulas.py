"""The e-values of docs/guarantee.md, copied from that page in its own letters."""

from math import exp, log, sqrt

from scipy.optimize import brentq


def tangent_z(noise, y, m):
    r, floor = noise.relative, noise.floor
    if r == 0:
        return (y - m) / floor
    m = max(m, 1e-100)
    u = max(min(floor / r, m / 2), y, 1e-6 * m)
    for _ in range(2):
        p = max(log(m / u), 0) * (floor / r) ** 2
        u = sqrt(u * max((y + sqrt(y * y + 4 * p)) / 2, 1e-6 * m))
    return (y - u * (1 - r**2 / 2 - log(u / m))) / sqrt(r**2 * u**2 + floor**2)


def e_value(noise, s, y, m, f):
    r, floor = noise.relative, noise.floor
    y, m, f = y - noise.rest, m - noise.rest, f - noise.rest
    if s == 1 and r:
        y = max(y, -3 * floor)
    if noise.shape == "lognormal" and (s == 1 or r == 0):
        z, theta = min(-s * tangent_z(noise, y, m), 40), min(max(-s * tangent_z(noise, f, m), 0), 8)
        bet = sum(share * exp(each * z - each**2 / 2) for share, each in ((0.7, theta), (0.3, theta / 2)))
    else:
        spread = sqrt(exp(r**2) - 1) if noise.shape == "lognormal" else r
        variance = floor**2 + (spread * m) ** 2
        stake = s * (m - f) / (variance + 1.5 * (floor**2 + (r * f) ** 2))
        bet = max(1 + stake * s * (m - y), 0) ** 2 / (1 + stake**2 * variance)
    return 0.03 + 0.97 * bet


def log_e_of_a_response(noise, kappa, y, m, f):
    def worth(u):
        return (
            kappa
            * log(max(max(m - noise.rest, 1e-100) / max(u - noise.rest, 1e-100), 1)) ** 2
            / (2 * noise.relative**2)
        )

    scale = worth(f) / max(log(e_value(noise, 1, f, m, f)), worth(f) + 1e-100)
    return min(log(e_value(noise, 1, y, m, f)) * scale, worth(y - 2 * noise.floor))


def root(function, low, high):
    return brentq(function, low, high, xtol=1e-13)
