"""From a candidate to proven bounds. Nothing here knows how the candidate was found."""

from bellwright.certify.equation import EXACT, Equation, InputError
from bellwright.certify.interval import Certificate, Interval, Verdict, widths
from bellwright.certify.tolerance import Tolerance

__all__ = ["EXACT", "Certificate", "Equation", "InputError", "Interval", "Tolerance", "Verdict", "widths"]
