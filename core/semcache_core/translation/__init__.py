"""What every adapter needs in order to translate, in terms that belong to no framework."""
