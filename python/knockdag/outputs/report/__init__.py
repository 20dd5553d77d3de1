"""One self-contained HTML page on a result."""

from knockdag.outputs.report.page import write_report

__all__ = ["write_report"]
