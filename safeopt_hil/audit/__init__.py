"""A second implementation of docs/guarantee.md, which shares no code with the rules that it checks."""

from safeopt_hil.audit.verification import Audit, verify

__all__ = ["Audit", "verify"]
