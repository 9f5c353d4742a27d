"""The significance levels and negligible sizes that every test shares."""

from scipy.special import chdtri

UPPER = 0.975  # the quantile at each end of a 95% interval
PLAIN = float(chdtri(1, 0.05))  # twice the fall in log-likelihood that bounds such an interval
LEAST_LEAD = PLAIN / 2  # the log-likelihood that a needless parameter gains, one time in 20
CLEAR = 0.01  # the p-value under which an explanation is set aside
REJECTED = 1e-3  # the p-value under which a check withholds `ok`
LEAST_GAIN = 0.005  # nats per decision, under which two policies predict alike
FEW = 0.01  # a share of the rows or their variance that is too small to matter
