"""Score and compare anyone's predictions against a release."""
