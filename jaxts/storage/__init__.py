"""Models in files: one file each, with a format version and no pickle."""

from jaxts.storage._file import FORMAT_VERSION, ModelFileError, load, save

__all__ = ["FORMAT_VERSION", "ModelFileError", "load", "save"]
