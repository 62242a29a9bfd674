"""The two web pages: the report, and the audit with what follows from its verdicts."""
