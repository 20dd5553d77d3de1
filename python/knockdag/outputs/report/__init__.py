"""One self-contained HTML page on a result."""

from knockdag.outputs.report.page import REPORT_SUFFIXES, write_report

__all__ = ["REPORT_SUFFIXES", "write_report"]
