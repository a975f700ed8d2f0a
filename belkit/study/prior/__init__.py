"""The site, its random fields, and the members that are drawn from them."""
