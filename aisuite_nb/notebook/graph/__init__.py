"""Which results of the notebook are still what a run from the top would give."""

from .assessment import Assessment, Reason
from .plan import Plan, needed
from .runs import Answer, Run
from .tracker import Tracker, tracker_of

__all__ = ["Answer", "Assessment", "Plan", "Reason", "Run", "Tracker", "needed", "tracker_of"]
