"""Model versions: training those that a study lacks, choosing the champion, and using it."""
