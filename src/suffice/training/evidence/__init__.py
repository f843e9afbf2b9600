"""How each kind of evidence is fitted."""
