def pay(amount: int, currency: str = "EUR"):
    """Pay a supplier."""
    return f"Paid {amount} {currency}."


def may_refund(amount):
    return "The limit is 4000." if amount > 4000 else None
