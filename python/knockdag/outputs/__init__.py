"""Results as files, pictures and a report."""

from knockdag.outputs.files import check_destination
from knockdag.outputs.formats import RESULT_SUFFIXES, write_result
from knockdag.outputs.report import write_report
from knockdag.outputs.tables import TABLE_SUFFIXES, write_table

__all__ = [
    "RESULT_SUFFIXES",
    "TABLE_SUFFIXES",
    "check_destination",
    "write_report",
    "write_result",
    "write_table",
]
