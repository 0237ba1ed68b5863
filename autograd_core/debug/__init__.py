"""Tools that find faults in users' code: gradient checks and anomaly detection."""

from .anomaly import detect_anomaly
from .gradient_check import check_grad

__all__ = ["check_grad", "detect_anomaly"]
