"""The joint equations of a multinomial logit, on the bases and priors of binomial fits.

Every class has a g of its own, so the fit does not depend on a choice of reference. One class, the
pivot, has no slopes and no unpenalized coefficients, since only differences are identified.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.special import softmax

from manifold_plm.arrays import Floats
from manifold_plm.data.sample import Sample
from manifold_plm.errors import InputError
from manifold_plm.families.family import LINK_TRUST_RADIUS
from manifold_plm.fitting.estimate import Estimate
from manifold_plm.robust.regression import invert
from manifold_plm.solver.priors import get_slices
from manifold_plm.terms.function import iterate_blocks

# The equations are dense: about 0.2 GB for each matrix, and seconds for each factorization.
MAX_COEFFICIENTS = 5000
_MAX_ITERATIONS, _TOLERANCE, _BLOCK_SIZE = 100, 1e-4, 2048
# The Jacobian is reused while the log odds have moved by less than this since it was computed.
_MAX_DRIFT = 0.3
# A few blocks' scores leave most directions without any variance, so this fraction of that of
# independent rows is always added.
_MIN_MODEL_FRACTION = 0.15


class MultinomialEquations:
    """L'(y - p) = Pθ, where θ holds each class's slopes and then the coefficients of its g.

    L holds the instruments of the slopes and the basis of g, and P the prior.

    Attributes
    ----------
    slices : list of slice
        Each class's part of θ.
    coefficients : ndarray
        θ, for covariates that are centred at `x_means`.
    """

    def __init__(self, sample: Sample, estimates: Sequence[Estimate]) -> None:
        self._systems: list[Any] = [estimate.system for estimate in estimates]
        self._weights, self.x_means = sample.weights * sample.mean_weight, sample.x.mean(axis=0)
        self._x, self._instruments = sample.x - self.x_means, [fit.eta for fit in estimates]
        self._indicators = 1.0 * (sample.y == np.arange(len(estimates))[:, None])
        p = sample.x.shape[1]
        self.slices = get_slices([p + system.design.size for system in self._systems])
        if (size := self.slices[-1].stop) > MAX_COEFFICIENTS:
            raise InputError(
                f"The {len(estimates)} classes have {size:,} coefficients together, and the limit "
                f"is {MAX_COEFFICIENTS:,}. Merge classes or random levels, or remove a term."
            )
        self.coefficients, self._penalty = np.zeros(size), np.zeros((size, size))
        for columns, system, z in zip(self.slices, self._systems, self._instruments, strict=True):
            block, dispersion = self._penalty[columns, columns], system.solution.dispersion[0, 0]
            np.fill_diagonal(block[p:, p:], 1 / (system.solution.factor.variances * dispersion))
            # As in the three steps, the instruments see y less x'β alone, with g left in it.
            imbalances = system.design.multiply_transposed(z.T.copy(), system.weights)
            block[:p, p:] = -imbalances.T / dispersion
        pivot = int((self._indicators @ self._weights).argmax())
        self._is_free = np.ones(size, bool)
        self._is_free[self.slices[pivot]] = np.append(
            np.zeros(p, bool), ~self._systems[pivot].design.is_unpenalized
        )

    def compute_predictors(self, coefficients: Floats) -> Floats:
        """Return each class's linear predictor, of shape (classes, n)."""
        p, predictors = self._x.shape[1], np.empty(self._indicators.shape)
        for index, system in enumerate(self._systems):
            beta, a = np.split(coefficients[self.slices[index]], [p])
            predictors[index] = self._x @ beta + system.design.multiply(a[:, None])[0]
        return predictors

    def solve(self, start: Floats | None = None) -> bool:
        """Run Newton's method from the linear predictors `start`. Return whether it converged."""
        predictors = np.zeros(self._indicators.shape) if start is None else start
        drift = np.inf
        for _ in range(_MAX_ITERATIONS):
            probabilities = softmax(predictors, axis=0)
            pseudo_counts = self._compute_pseudo_counts(probabilities)
            weights = self._weights + len(predictors) * pseudo_counts
            if drift > _MAX_DRIFT:
                solve, drift = self._factorize(self._compute_information(probabilities, weights)), 0
            # The predictors may lag behind the coefficients, and the equations are linear in that.
            lags = self.compute_predictors(self.coefficients) - predictors
            residuals = self._weights * self._indicators + pseudo_counts
            residuals -= weights * probabilities * (1 + lags - (probabilities * lags).sum(axis=0))
            scores = self._sum_scores(residuals) - self._penalty @ self.coefficients
            self.coefficients += solve(scores[:, None])[:, 0]
            steps = self.compute_predictors(self.coefficients) - predictors
            steps -= (probabilities * steps).sum(axis=0)
            # Deep in a tail, a longer step changes as little.
            radii = LINK_TRUST_RADIUS + (predictors.max(axis=0) - predictors) / 2
            size = float(np.max(np.abs(steps) / radii))
            if size < _TOLERANCE:
                return True
            predictors = predictors + steps.clip(-radii, radii)
            drift += size * LINK_TRUST_RADIUS
        return False

    def compute_covariance(self, prior_variances: Sequence[Floats], pool: Any) -> Floats:
        """Return the covariance of the error of θ̂, with the smoothing bias as a random error.

        `prior_variances` are those of each class's true g. `pool` sums dependent rows, or is None.
        """
        probabilities = softmax(self.compute_predictors(self.coefficients), axis=0)
        solve = self._factorize(self._compute_information(probabilities, self._weights))
        meat = self._compute_information(probabilities, self._weights**2, is_symmetric=True)
        if pool is not None:
            residuals = self._weights * (self._indicators - probabilities)
            pool, sums = sparse.csc_array(pool), np.zeros((pool.shape[0], len(meat)))
            for rows, instruments, _ in self._iterate_rows():
                sums += pool[:, rows] @ (instruments * self._expand(residuals[:, rows]))
            # The fit absorbs part of the blocks' scores, and independent noise makes that up.
            empirical = sums.T @ sums * len(sums) / max(len(sums) - 1, 1)
            deficit = 1 - np.trace(solve(empirical)) / np.trace(solve(meat))
            meat = empirical + max(deficit, _MIN_MODEL_FRACTION) * meat
        zeros = np.zeros(self._x.shape[1])
        variances = np.concatenate([np.append(zeros, values) for values in prior_variances])
        return solve(solve(meat + (self._penalty * variances) @ self._penalty.T).T)

    def compute_edf(self) -> float:
        """Return the trace of the hat matrix, which counts the slopes and the constants too."""
        probabilities = softmax(self.compute_predictors(self.coefficients), axis=0)
        information = self._compute_information(probabilities, self._weights)
        return float(np.trace(self._factorize(information)(information)))

    def _compute_pseudo_counts(self, probabilities: Floats) -> Floats:
        """Return what each row adds to every class: half its leverage, as in Firth's correction."""
        x = np.column_stack([np.ones(len(self._x)), self._x])
        weighted = x.T * (self._weights * (1 - np.sum(probabilities**2, axis=0) + 1e-12))
        return np.abs(np.einsum("ij,ji->i", x, invert(weighted @ x) @ weighted)) / 2

    def _sum_scores(self, residuals: Floats) -> Floats:
        ones = np.ones((1, len(self._x)))
        parts = zip(residuals, self._instruments, self._systems, strict=True)
        return np.concatenate(
            [np.append(r @ z, system.design.multiply_transposed(ones, r)) for r, z, system in parts]
        )

    def _compute_information(
        self, probabilities: Floats, weights: Floats, is_symmetric: bool = False
    ) -> Floats:
        """Return L'WR, where R is L with x for its instruments; or L'WL, if `is_symmetric`."""
        information = np.zeros(self._penalty.shape)
        for rows, left, right in self._iterate_rows():
            right, expanded = left if is_symmetric else right, self._expand(probabilities[:, rows])
            left = left * expanded * weights[rows, None]
            information -= left.T @ (right * expanded)
            for columns in self.slices:
                information[columns, columns] += left[:, columns].T @ right[:, columns]
        return information

    def _iterate_rows(self) -> Iterator[tuple[slice, Floats, Floats]]:
        """Yield blocks of rows, with their L and R."""
        identity = sparse.eye_array(len(self._x), format="csr")
        for rows in iterate_blocks(len(self._x), _BLOCK_SIZE):
            left, right = [], []
            for system, z in zip(self._systems, self._instruments, strict=True):
                blocks = system.design.sum_by_group(identity[rows])
                blocks = [block.toarray() if sparse.issparse(block) else block for block in blocks]
                left += [z[rows], *blocks]
                right += [self._x[rows], *blocks]
            yield rows, np.hstack(left), np.hstack(right)

    def _expand(self, values: Floats) -> Floats:
        """Repeat each class's row of `values` for its coefficients, and transpose."""
        return np.repeat(
            values.T, [columns.stop - columns.start for columns in self.slices], axis=1
        )

    def _factorize(self, information: Floats) -> Any:
        """Return a function that solves the linearized equations for the free coefficients."""
        is_free = self._is_free
        jacobian = (information + self._penalty)[np.ix_(is_free, is_free)]
        scales = (np.abs(jacobian.diagonal())[:, None] + 1e-300) ** -0.5
        factor = linalg.lu_factor(jacobian * scales * scales.T)

        def solve(right_side: Floats) -> Floats:
            solution = np.zeros(right_side.shape)
            solution[is_free] = scales * linalg.lu_solve(factor, scales * right_side[is_free])
            return solution

        return solve
