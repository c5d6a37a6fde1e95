"""One small reader a file format. Each gives text in the plain table layout and judges nothing."""
