"""The tools that the Python agents share. Each result follows from its arguments, so no two orders look alike."""

INSTRUCTIONS = "You answer questions about a shop's orders. Use the tools."


def find_order(order_id: int) -> dict:
    """Look up an order.

    Args:
        order_id: The order's number.
    """
    if order_id >= 90000:
        raise LookupError("No such order.")
    return {"parcel": f"PCL-{order_id}"}


def track_parcel(parcel: str) -> dict:
    """Say where a parcel is.

    Args:
        parcel: The parcel's code.
    """
    return {"depot": parcel.replace("PCL", "DEPOT")}


def issue_refund(order_id: int) -> dict:
    """Refund an order.

    Args:
        order_id: The order's number.
    """
    return {"receipt": f"REFUND-{order_id}"}


TOOLS = [find_order, track_parcel, issue_refund]
