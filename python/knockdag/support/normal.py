"""Critical values of the normal distribution."""

from __future__ import annotations

from scipy import special


def z_for(alpha: float, ntests: float = 1) -> float:
    """The |z| that any of this many tests exceeds with a chance of at most `alpha`."""
    return float(-special.ndtri(alpha / (2 * max(ntests, 1))))


Z_95 = z_for(0.05)
