"""A strong model of every feature, whose scores the distilled evidence learns. It is never saved."""
