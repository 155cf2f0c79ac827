"""Random arrays, as in `numpy.random`. Draws fuse, and a seed gives the same bits on every device.

The functions other than `default_rng` share one generator, which `seed` restarts.
"""

from numpy.random import SeedSequence

from ._random.generator import Generator, default_rng
from ._random.legacy import default as _default
from ._random.legacy import rand, randint, randn, seed, uniform

beta = _default.beta
binomial = _default.binomial
bytes = _default.bytes
chisquare = _default.chisquare
choice = _default.choice
dirichlet = _default.dirichlet
exponential = _default.exponential
f = _default.f
gamma = _default.gamma
geometric = _default.geometric
gumbel = _default.gumbel
hypergeometric = _default.hypergeometric
laplace = _default.laplace
logistic = _default.logistic
lognormal = _default.lognormal
logseries = _default.logseries
multinomial = _default.multinomial
multivariate_normal = _default.multivariate_normal
negative_binomial = _default.negative_binomial
noncentral_chisquare = _default.noncentral_chisquare
noncentral_f = _default.noncentral_f
normal = _default.normal
pareto = _default.pareto
permutation = _default.permutation
poisson = _default.poisson
power = _default.power
random = random_sample = ranf = sample = _default.random
rayleigh = _default.rayleigh
shuffle = _default.shuffle
standard_cauchy = _default.standard_cauchy
standard_exponential = _default.standard_exponential
standard_gamma = _default.standard_gamma
standard_normal = _default.standard_normal
standard_t = _default.standard_t
triangular = _default.triangular
vonmises = _default.vonmises
wald = _default.wald
weibull = _default.weibull
zipf = _default.zipf

#: The names that are imported, for type checkers, and then the rest.
__all__ = ["Generator", "SeedSequence", "default_rng", "rand", "randint", "randn", "seed", "uniform"]
__all__ += [name for name in dir() if not name.startswith("_") and name not in __all__]
