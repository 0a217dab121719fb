"""Writes tables.rs, beside this file. It needs mpmath, and rustfmt should follow it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import mpmath as mp
import numpy as np

Function = Callable[[Any], Any]
mp.mp.dps = 60


def in_square(function: Function) -> Function:
    return lambda square: function(mp.sqrt(square))


def exp(r: Any) -> Any:
    return mp.hyp1f1(1, 3, r) / 2


log = in_square(lambda s: (2 * mp.atanh(s) / s - 2) / s**2)
log_rest = in_square(lambda s: (log(s * s) - mp.mpf(2) / 3) / s**2)
sin = in_square(lambda r: (mp.sin(r) / r - 1) / r**2)
erf = in_square(lambda x: mp.erf(x) / x - 1)
atan = in_square(lambda x: (mp.atan(x) / x - 1) / x**2)
# Rounding may leave a reduced argument a little outside its interval.
EXP = [-0.3475, 0.3475]
LOG = [0, 0.02945]
SIN = [0, 2.4675]

# Each function in words and in code, its interval, and each table's name, type and terms.
FITS: list[tuple[str, Function, list[float], list[tuple[str, str, int]]]] = [
    (
        "`(e^r - 1 - r) / r²` for `|r| <= ln(2) / 2`",
        exp,
        EXP,
        [("EXP_32", "f4", 5), ("EXPM1_32", "f4", 6), ("EXP_64", "f8", 11)],
    ),
    (
        "`(2 atanh(s) / s - 2) / s²` in `s²`, for `|s| <= (√2 - 1) / (√2 + 1)`",
        log,
        LOG,
        [("LOG_32", "f4", 3), ("LOG_FOR_POW_32", "f8", 4), ("LOG_64", "f8", 7)],
    ),
    ("The same less 2/3, divided by `s²` again", log_rest, LOG, [("LOG_FOR_POW_64", "f8", 8)]),
    (
        "`(sin(r) / r - 1) / r²` in `r²`, for `|r| <= π / 2`",
        sin,
        SIN,
        [("SIN_32", "f4", 5), ("SIN_64", "f8", 8)],
    ),
    (
        "`erf(x) / x - 1` in `x²`, for `|x| <= 1`",
        erf,
        [0, 1],
        [("ERF_32", "f4", 7), ("ERF_64", "f8", 13)],
    ),
    (
        "`erfc(2.5 + t)` for `|t| <= 1.5`",
        lambda t: mp.erfc(2.5 + t),
        [-1.5, 1.5],
        [("ERFC_32", "f4", 15)],
    ),
    (
        "`erfc(3.5 + t)` for `|t| <= 2.5`",
        lambda t: mp.erfc(3.5 + t),
        [-2.5, 2.5],
        [("ERFC_64", "f8", 37)],
    ),
    (
        "`(atan(x) / x - 1) / x²` in `x²`, for `|x| <= 1`",
        atan,
        [0, 1],
        [("ATAN_32", "f4", 9), ("ATAN_64", "f8", 21)],
    ),
]

text = "//! Chebyshev fits, lowest power first. `fit.py` writes this file.\n"
for words, function, interval, tables in FITS:
    text += f"\n/// {words}.\n"
    for name, dtype, terms in tables:
        coefficients = np.array([float(c) for c in mp.chebyfit(function, interval, terms)], dtype)
        numbers = (np.format_float_scientific(c, trim="-", exp_digits=1) for c in coefficients)
        text += f"pub const {name}: &[f64] = &[{', '.join(reversed(list(numbers)))}];\n"
Path(__file__).with_name("tables.rs").write_text(text)
