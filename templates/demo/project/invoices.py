"""Amounts are whole cents."""


def split_evenly(total: int, people: int) -> list[int]:
    if people < 1:
        raise ValueError("a bill needs at least one payer")
    return [total // people] * people


def format_amount(cents: int) -> str:
    return f"{cents // 100}.{cents % 100:02d}"
