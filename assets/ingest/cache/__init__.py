"""What has been parsed or decoded, kept under private/cache so that only new files cost time."""
