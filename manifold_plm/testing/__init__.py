"""A conformance kit: hold any manifold to the laws that the estimators rely on."""

from manifold_plm.testing.runner import LAWS, NotVerifiedWarning, Report, check_manifold, law_tests

__all__ = ["LAWS", "NotVerifiedWarning", "Report", "check_manifold", "law_tests"]
