"""What every stage shares: settings, the site, schemas, the store and errors."""
