"""Where records come from: the files under exports/, and what their names say that they hold."""
