"""Readers: from arrays, tables and files to a screen."""

from knockdag.readers.read import read_screen

__all__ = ["read_screen"]
