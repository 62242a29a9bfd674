"""Which rows go where. Pure: a table in, a table or an assignment out."""
