"""What a repository asks of a contribution, read from its files and its history."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Conventions:
    signs_off: bool = False
