"""Many runs from one file, and the tables made from them."""
