"""Quality checks of scans, and the report of a batch of them."""

from imgkit.qa.report import write_report

__all__ = ["write_report"]
