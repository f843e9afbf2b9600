"""Plans that give an existing model's decisions for less."""
