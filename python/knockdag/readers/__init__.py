"""Readers: from arrays, tables and files to a screen, and the design as it was understood."""

from knockdag.readers.assembly import MetadataWarning
from knockdag.readers.design import Design, describe
from knockdag.readers.read import read_screen

__all__ = ["Design", "MetadataWarning", "describe", "read_screen"]
