"""What is learned: eye geometry, networks, losses, training and statistics. Arrays in, arrays out."""
