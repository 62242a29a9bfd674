"""Model libraries, behind one interface. Importable without datasets or polars."""
