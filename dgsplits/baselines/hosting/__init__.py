"""Train an `Algorithm` of the user's own DomainBed checkout, unmodified."""
