"""Tables, series and sound, from files. Formats end here."""
