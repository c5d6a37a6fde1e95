"""Which counts may be shown."""


def hide_small(counts: list[int], least: int) -> list[bool]:
    """Which of some counts that add up to a known total are hidden. One alone could be worked out, so two are."""
    hidden = [0 < count < least for count in counts]
    others = [place for place, count in enumerate(counts) if count and not hidden[place]]
    if hidden.count(True) == 1 and others:
        hidden[min(others, key=lambda place: counts[place])] = True
    return hidden
