"""One SELECT a file, named for the table it makes. Installed as `assets.sql`."""
