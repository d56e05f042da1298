"""Views and measures of an answer's evidence."""
