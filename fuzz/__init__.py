"""Fuzzing of swirlforge's parsers (docs/formats.md, "Fuzzing")."""
