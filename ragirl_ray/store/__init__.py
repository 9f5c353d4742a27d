"""The output folder, on a disk or in an object store. docs/formats.md describes its files."""
