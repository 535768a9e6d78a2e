"""The OLS bandit."""

from jhuber.estimators.ridge import Ridge
from jhuber.policies.forced_sampling import ForcedSampling
from jhuber.settings import COUNT, NON_NEGATIVE, POSITIVE, Scalar, component, setting


@component
class OLSBandit(ForcedSampling):
    """Forced sampling with least squares: the Huber bandit's twin, and its baseline.

    One wild reward can mislead it for a long time. This is the form that Kang and Kim compare
    with, and its settings mean what `HuberBandit`'s do.
    """

    forced_pulls: Scalar = setting(COUNT, default=3)
    margin: Scalar = setting(NON_NEGATIVE, default=0.2)
    ridge: Scalar = setting(POSITIVE, default=1e-3)

    @property
    def estimator(self) -> Ridge:
        return Ridge(self.ridge)
