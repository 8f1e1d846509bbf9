"""Measurement noise, in pixels or in the units of a cube of side 500."""

import math
from dataclasses import dataclass

import numpy as np

STUDENT_DEGREES_OF_FREEDOM = 3
CORRELATION_WAVELENGTH = 200
# Noise-free data needs a scale too, for its threshold and its tolerance.
MIN_STD_DEV = 1e-3


@dataclass(frozen=True)
class NoiseModel:
    std_dev: float  # Per coordinate, before rounding.
    distribution: str = "gaussian"
    grid_step: float = 0  # Every measured coordinate is rounded to a multiple of this.

    def compute_total_std_dev(self, rounded_set_count):
        """Includes the rounding of each point set that contributes to a residual."""
        variance = self.std_dev**2 + rounded_set_count * self.grid_step**2 / 12
        return max(math.sqrt(variance), MIN_STD_DEV)

    def perturb(self, rng, points):
        noise = rng.standard_normal(points.shape)
        if self.distribution == "student":
            chi_squared = rng.chisquare(STUDENT_DEGREES_OF_FREEDOM, (len(points), 1))
            noise *= np.sqrt((STUDENT_DEGREES_OF_FREEDOM - 2) / chi_squared)
        elif self.distribution == "correlated":
            noise = (noise + _sample_smooth_field(rng, points)) / math.sqrt(2)
        return points + self.std_dev * noise


def _sample_smooth_field(rng, points, wave_count=8):
    """A random vector field of unit variance per coordinate, evaluated at `points`."""
    dimension = points.shape[1]
    frequencies = rng.normal(0, 2 * np.pi / CORRELATION_WAVELENGTH, (dimension, wave_count))
    waves = np.sin(points @ frequencies + rng.uniform(0, 2 * np.pi, wave_count))
    return waves @ rng.choice([-1, 1], (wave_count, dimension)) * math.sqrt(2 / wave_count)


NOISE_MODELS = {
    "none": NoiseModel(0),
    "gaussian_0.05": NoiseModel(0.05),
    "gaussian_1": NoiseModel(1),
    "gaussian_4": NoiseModel(4),
    "heavy_tailed": NoiseModel(1.5, "student"),
    "correlated": NoiseModel(1, "correlated"),
    "rounded_1": NoiseModel(0.2, grid_step=1),
    "rounded_14": NoiseModel(0.2, grid_step=14),
}
