"""Prints the coefficients of src/backends/cpu/math-inl.hpp, lowest power first.

Each is a weighted minimax fit, found by Lawson's iteration on Chebyshev points.
"""

import math
from collections.abc import Callable

import numpy as np

Function = Callable[[float], float]


def fit(name: str, target: Function, low: float, high: float, terms: int, weight: Function) -> None:
    nodes = np.cos(np.pi * (np.arange(400) + 0.5) / 400)
    x = (low + high) / 2 + (high - low) / 2 * nodes
    scale = np.array([weight(value) for value in x])
    basis = np.polynomial.chebyshev.chebvander(nodes, terms - 1) * scale[:, None]
    wanted = np.array([target(value) for value in x]) * scale
    emphasis = np.ones_like(x)
    for _ in range(60):
        root = np.sqrt(emphasis)
        solution = np.linalg.lstsq(basis * root[:, None], wanted * root)[0]
        error = np.abs(basis @ solution - wanted)
        emphasis *= error / (emphasis @ error)
    powers = np.polynomial.Chebyshev(solution, [low, high]).convert(kind=np.polynomial.Polynomial)
    print(f"{name} (error {error.max():.1e}):", ", ".join(f"{c:.9g}F" for c in powers.coef))


def fit_odd(name: str, function: Function, limit: float, terms: int) -> None:
    """function(x) = x + x^3 P(x^2)"""
    fit(
        name,
        lambda s: (function(s**0.5) - s**0.5) / s**1.5,
        1e-4,
        limit**2,
        terms,
        lambda s: s**1.5 / function(s**0.5),
    )


def normal_tail(x: float) -> float:
    return math.erfc(x / 2**0.5) / 2


half_ln2, quarter_pi = math.log(2) / 2, math.pi / 4
fit("expm1", lambda r: (math.expm1(r) - r) / r**2, -half_ln2, half_ln2, 5, abs)
fit("exp2", lambda r: math.expm1(r * math.log(2)) / r, -0.5, 0.5, 6, lambda r: abs(r) / 2**r)
fit("log1p", lambda f: (math.log1p(f) - f) / f**2, 0.5**0.5 - 1, 2**0.5 - 1, 9, abs)
fit_odd("sin", math.sin, quarter_pi, 3)
fit("cos", lambda s: (math.cos(s**0.5) - 1) / s, 1e-4, quarter_pi**2, 4, abs)
fit_odd("tanh", math.tanh, 0.625, 5)
fit_odd("atan", math.atan, 1, 8)
fit("erf", lambda s: math.erf(s**0.5) / s**0.5 - 1, 1e-6, 0.9**2, 6, lambda _: 1)
fit("log2 erfc", lambda x: math.log2(math.erfc(x)), 0.9, 4, 7, math.erfc)
fit(
    "log2 normal tail",
    lambda x: math.log2(normal_tail(x)),
    0,
    6,
    9,
    lambda x: normal_tail(x) ** 0.5,
)
