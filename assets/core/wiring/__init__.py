"""Where the stages meet Dagster: the site resource, the IO manager, and the decorator that reuses stored work."""
