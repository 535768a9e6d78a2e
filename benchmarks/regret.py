"""Kang and Kim's regret figures, measured again.

python -m benchmarks.regret
"""

import jhuber as jh
from benchmarks import machine

REPLICATES = 3000
# For each policy and df: the forced pulls behind the published curve, the regret read from the
# paper's Figure 1, and that of an independent float64 implementation over 3,000 runs.
FIGURES = {
    (jh.HuberBandit, 2.0): (2, 149, 140),
    (jh.HuberBandit, 1.5): (3, 176, 174),
    (jh.HuberBandit, 1.1): (4, 210, 213),
    (jh.OLSBandit, 2.0): (2, 165, 158),
    (jh.OLSBandit, 1.5): (2, 221, 224),
    (jh.OLSBandit, 1.1): (4, 365, 357),
}


def final_regret(policy: type, df: float) -> tuple[float, float]:
    """The mean, and the half-width of its 95% interval."""
    result = jh.simulate(
        policy(forced_pulls=FIGURES[policy, df][0]),
        jh.SyntheticBandit(noise=jh.StudentT(df, scale=0.1)),
        horizon=1000,
        replicates=REPLICATES,
    )
    row = result.summary().iloc[0]
    return row["mean"], row["high"] - row["mean"]


def main() -> None:
    print(machine.describe(), end="\n\n")
    print("policy        df  q         jhuber  independent    gap  published")
    for (policy, df), (pulls, published, independent) in FIGURES.items():
        mean, margin = final_regret(policy, df)
        print(
            f"{policy.__name__:12}{df:4}{pulls:3}{mean:8.1f} +-{margin:4.1f}"
            f"{independent:13}{mean / independent - 1:+7.1%}{published:11}"
        )


if __name__ == "__main__":
    main()
