def open_ticket(title: str) -> dict:
    """Open a ticket for the support team."""
    return {"ticket": "T-1", "title": title}


def refund(order: str) -> dict:
    """Refund an order. Moves money."""
    return {"refunded": order}
