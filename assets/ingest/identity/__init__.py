"""Who a record belongs to: source ids to pseudonyms, and the lists that name patients."""
