"""The atomic publication, and the frame of its report."""
