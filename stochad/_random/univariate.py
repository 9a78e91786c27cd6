"""The generator's methods for the less common distributions of one number."""

from __future__ import annotations

from numpy.typing import ArrayLike

from stochad._core import operand, shape_of
from stochad._ops.base import Array
from stochad._random import densities
from stochad._random.arguments import Size, boxed, draw_shape
from stochad._random.base import Methods
from stochad._random.circular import VON_MISES
from stochad._random.continuous import Placed
from stochad._random.discrete import POISSON
from stochad._random.hypergeometric import HYPERGEOMETRIC
from stochad._random.series import LOGARITHMIC, ZIPF


class UnivariateMethods(Methods):
    """A part of `Generator`."""

    def logistic(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Array:
        """Draw from the CDF F(x) = 1 / (1 + exp(-(x - loc) / scale)).

        Examples
        --------
        >>> print(np.median(sa.Generator(0).logistic(3.0, size=100_000)).round(1))
        3.0
        """
        return self._continuous(densities.LOGISTIC, size, loc, scale)

    def gumbel(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Array:
        """Draw from the CDF F(x) = exp(-exp(-(x - loc) / scale)).

        Examples
        --------
        >>> print(sa.Generator(0).gumbel(size=100_000).mean().round(1))
        0.6
        """
        return self._continuous(densities.GUMBEL, size, loc, scale)

    def laplace(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Array:
        """Draw from the density f(x) = exp(-|x - loc| / scale) / (2 scale).

        Examples
        --------
        >>> print(abs(sa.Generator(0).laplace(0.0, 2.0, size=100_000)).mean().round(1))
        2.0
        """
        return self._continuous(densities.LAPLACE, size, loc, scale)

    def weibull(self, a: ArrayLike, size: Size = None) -> Array:
        """Draw from the CDF F(x) = 1 - exp(-xᵃ).

        Examples
        --------
        >>> print(sa.Generator(0).weibull(2.0, size=100_000).mean().round(1))
        0.9
        """
        return self._continuous(densities.WEIBULL, size, a)

    def pareto(self, a: ArrayLike, size: Size = None) -> Array:
        """Draw from the CDF F(x) = 1 - (1 + x)⁻ᵃ. Add 1 for the classical Pareto distribution.

        Examples
        --------
        >>> print(sa.Generator(0).pareto(3.0, size=100_000).mean().round(1))
        0.5
        """
        return self._continuous(densities.PARETO, size, a)

    def power(self, a: ArrayLike, size: Size = None) -> Array:
        """Draw from the CDF F(x) = xᵃ, between 0 and 1.

        Examples
        --------
        >>> print(sa.Generator(0).power(4.0, size=100_000).mean().round(1))
        0.8
        """
        return self._continuous(densities.POWER, size, a)

    def rayleigh(self, scale: ArrayLike = 1.0, size: Size = None) -> Array:
        """Draw from the CDF F(x) = 1 - exp(-x² / (2 scale²)).

        Examples
        --------
        >>> print(sa.Generator(0).rayleigh(2.0, size=100_000).mean().round(1))
        2.5
        """
        return self._continuous(densities.RAYLEIGH, size, scale)

    def standard_cauchy(self, size: Size = None) -> Array:
        """Draw from the density f(x) = 1 / (π (1 + x²)).

        Examples
        --------
        >>> print(np.median(abs(sa.Generator(0).standard_cauchy(100_000))).round(1))
        1.0
        """
        return self._continuous(densities.STANDARD_CAUCHY, size)

    def standard_t(self, df: ArrayLike, size: Size = None) -> Array:
        """Draw from Student's density, f(x) ∝ (1 + x² / df)^(-(df + 1) / 2).

        Examples
        --------
        >>> print(sa.Generator(0).standard_t(12.0, size=10_000).std().round(1))
        1.1
        """
        return self._continuous(densities.STANDARD_T, size, df)

    def chisquare(self, df: ArrayLike, size: Size = None) -> Array:
        """Draw from the density f(x) ∝ x^(df / 2 - 1) exp(-x / 2).

        Examples
        --------
        >>> print(sa.Generator(0).chisquare(0.5, size=10_000).mean().round(1))
        0.5
        """
        return self._continuous(densities.CHISQUARE, size, df)

    def f(self, dfnum: ArrayLike, dfden: ArrayLike, size: Size = None) -> Array:
        """Draw (a / dfnum) / (b / dfden), for chi-square a and b with those degrees of freedom.

        Examples
        --------
        >>> print(sa.Generator(0).f(5.0, 12.0, size=10_000).mean().round(1))
        1.2
        """
        return self._continuous(densities.FISHER, size, dfnum, dfden)

    def triangular(
        self, left: ArrayLike, mode: ArrayLike, right: ArrayLike, size: Size = None
    ) -> Array:
        """Draw from a density that is 0 at left and right, 2 / (right - left) at mode, and linear.

        Examples
        --------
        >>> print(sa.Generator(0).triangular(0.0, 1.0, 5.0, size=10_000).mean().round(1))
        2.0
        """
        return self._continuous(densities.TRIANGULAR, size, left, mode, right)

    def wald(self, mean: ArrayLike, scale: ArrayLike, size: Size = None) -> Array:
        """Draw an inverse Gaussian: f(x) ∝ x^(-3/2) exp(-scale (x - mean)² / (2 mean² x)).

        Examples
        --------
        >>> print(sa.Generator(0).wald(2.0, 8.0, size=10_000).mean().round(1))
        2.0
        """
        return self._continuous(densities.WALD, size, mean, scale)

    def noncentral_chisquare(self, df: ArrayLike, nonc: ArrayLike, size: Size = None) -> Array:
        """Draw a chi-square with df + 2k degrees of freedom, where k is Poisson(nonc / 2).

        Examples
        --------
        >>> print(sa.Generator(0).noncentral_chisquare(0.5, 0.5, 20_000).mean().round(1))
        1.0
        """
        df, nonc = operand(df), operand(nonc)
        shape = draw_shape(size, shape_of(df), shape_of(nonc))
        k = self._source.discrete(POISSON, shape, nonc / 2)
        # A sum of df and 2k could hide a df below 0.
        df = densities.checked_df(df)
        return self.chisquare(df + 2 * k, size)

    def noncentral_f(
        self, dfnum: ArrayLike, dfden: ArrayLike, nonc: ArrayLike, size: Size = None
    ) -> Array:
        """Draw as `f` does, with a noncentral chi-square in the numerator.

        Examples
        --------
        >>> print(sa.Generator(0).noncentral_f(10.0, 22.0, 10.0, 10_000).mean().round(1))
        2.2
        """
        dfnum, dfden, nonc = map(operand, (dfnum, dfden, nonc))
        shape = draw_shape(size, *map(shape_of, (dfnum, dfden, nonc)))
        top, bottom = self.noncentral_chisquare(dfnum, nonc, shape), self.chisquare(dfden, shape)
        return boxed(top / dfnum / (bottom / dfden), size)

    def hypergeometric(
        self, ngood: ArrayLike, nbad: ArrayLike, nsample: ArrayLike, size: Size = None
    ) -> Array:
        """Count the good items in a sample: P(k) ∝ C(ngood, k) C(nbad, nsample - k).

        The counts may be earlier draws. ngood and nbad can be at most 1e9.

        Examples
        --------
        >>> print(sa.Generator(0).hypergeometric(30, 70, 10, size=100_000).mean().round(1))
        3.0
        """
        return self._discrete(HYPERGEOMETRIC, size, ngood, nbad, nsample)

    def vonmises(self, mu: ArrayLike, kappa: ArrayLike, size: Size = None) -> Array:
        """Draw an angle between -π and π: f(x) ∝ exp(kappa · cos(x - mu)).

        Examples
        --------
        >>> print(sa.Generator(0).vonmises(1.0, 50.0, size=10_000).mean().round(1))
        1.0
        """
        return self._continuous(VON_MISES, size, mu, kappa)

    def zipf(self, a: ArrayLike, size: Size = None) -> Array:
        """Draw a rank: P(k) ∝ k⁻ᵃ, for k ≥ 1 that fit in 64 bits.

        Examples
        --------
        >>> print(sa.Generator(0).zipf(4.0, size=100_000).mean().round(1))
        1.1
        """
        return self._discrete(ZIPF, size, a)

    def logseries(self, p: ArrayLike, size: Size = None) -> Array:
        """Draw from the logarithmic series: P(k) = -pᵏ / (k log(1 - p)), for k ≥ 1.

        Examples
        --------
        >>> print(sa.Generator(0).logseries(0.5, size=100_000).mean().round(1))
        1.4
        """
        return self._discrete(LOGARITHMIC, size, p)

    # SciPy's forms of two laws. With all the parameters inside the draw, each has a score.

    def _scaled_weibull(self, a: ArrayLike, scale: ArrayLike, size: Size) -> Array:
        return self._continuous(Placed(densities.WEIBULL), size, a, 0, scale)

    def _placed_t(self, df: ArrayLike, loc: ArrayLike, scale: ArrayLike, size: Size) -> Array:
        return self._continuous(Placed(densities.STANDARD_T), size, df, loc, scale)
