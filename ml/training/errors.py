class TrainingError(Exception):
    """Training cannot go on. The message gives the cause and the cure, and holds no patient data."""
