"""Fits as files of plain data. docs/saving.md defines the format; each module writes and reads one part of it.

Every later release must open these files. So the keys here are spelt out, and never follow the names of attributes.
"""
